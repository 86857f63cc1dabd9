"""Load the vocabulary and weights of a pretrained BERT."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from data_tfrecord.errors import InputError, convert_parse_errors, prefix_errors
from data_tfrecord.example import FloatArray
from data_tfrecord.extractors import hub

_HUB_SCHEME = "hf://"

# The Transformers name of each keras-hub layer.
_EMBEDDING_MODULES = {
    "token_embedding": "word_embeddings",
    "position_embedding": "position_embeddings",
    "segment_embedding": "token_type_embeddings",
}
# The Transformers modules of one encoder layer, in the order of keras-hub's weights.
_ENCODER_MODULES = (
    *("attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"),
    *("attention.output.LayerNorm", "output.LayerNorm", "intermediate.dense", "output.dense"),
)


class Bert:
    """The vocabulary, dimensions and weights of a pretrained BERT, as NumPy arrays.

    A Hugging Face repository in the Transformers format is read directly, which avoids the seconds that
    importing keras-hub and building its model take. Its files come from `hub.download_file`, which pins the
    built-in presets and makes no request for a cached file. keras-hub reads every other preset.

    Args:
        preset: `hf://OWNER/NAME`, or any BERT preset name or directory that keras-hub accepts.

    Attributes:
        word_pieces: The tokenizer's vocabulary.
        lower_case: Whether the tokenizer lower-cases its input.
        hidden_dim: The size of the states.
        num_heads: The number of attention heads.
        num_layers: The number of transformer layers.
        layer_weights: The arrays of each layer of `keras_hub.models.BertBackbone`, by layer name and in the
            order of its `get_weights`. Attention kernels and biases may lack the separate head axis.

    Raises:
        SetupError: If a download from Hugging Face fails.
        InputError: If `preset` is not a BERT.
    """

    word_pieces: tuple[str, ...]
    lower_case: bool
    hidden_dim: int
    num_heads: int
    num_layers: int
    layer_weights: dict[str, list[FloatArray]]

    def __init__(self, preset: str) -> None:
        if preset.startswith(_HUB_SCHEME):
            repository = preset.removeprefix(_HUB_SCHEME)
            with prefix_errors(preset), convert_parse_errors("a BERT"):
                config = _read_json(hub.download_file(repository, "config.json"))
                if config.get("model_type") == "bert":
                    self._load_transformers_checkpoint(repository, config)
                    return
        self._load_keras_hub_preset(preset)

    def _load_transformers_checkpoint(self, repository: str, config: dict[str, Any]) -> None:
        with hub.download_file(repository, "vocab.txt").open(encoding="utf-8") as lines:
            self.word_pieces = tuple(line.rstrip() for line in lines)
        self.lower_case = _read_json(hub.download_file(repository, "tokenizer_config.json"))["do_lower_case"]
        self.hidden_dim = config["hidden_size"]
        self.num_heads = config["num_attention_heads"]
        self.num_layers = config["num_hidden_layers"]
        tensors = _read_tensors(hub.download_file(repository, "model.safetensors"))

        def get_module_weights(module: str) -> list[FloatArray]:
            # PyTorch stores a kernel as (output_dim, input_dim).
            return [tensors[f"{module}.weight"].T, tensors[f"{module}.bias"]]

        self.layer_weights = {
            layer_name: [tensors[f"embeddings.{module}.weight"]]
            for layer_name, module in _EMBEDDING_MODULES.items()
        }
        self.layer_weights["embeddings_layer_norm"] = get_module_weights("embeddings.LayerNorm")
        for index in range(self.num_layers):
            self.layer_weights[f"transformer_layer_{index}"] = [
                array
                for module in _ENCODER_MODULES
                for array in get_module_weights(f"encoder.layer.{index}.{module}")
            ]

    def _load_keras_hub_preset(self, preset: str) -> None:
        import keras_hub

        try:
            tokenizer = keras_hub.models.BertTokenizer.from_preset(preset)
            backbone = keras_hub.models.BertBackbone.from_preset(preset)
        except Exception as error:  # Each hub client and file reader raises its own exception types.
            cause = " ".join(str(error).split())[:300]
            raise InputError(f"cannot download or load {preset} as a BERT: {cause}") from None
        self.word_pieces = tuple(tokenizer.get_vocabulary())
        self.lower_case = tokenizer.lowercase
        self.hidden_dim = backbone.hidden_dim
        self.num_heads = backbone.num_heads
        self.num_layers = backbone.num_layers
        self.layer_weights = {layer.name: layer.get_weights() for layer in backbone.layers}


def _read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes())


def _read_tensors(path: Path) -> dict[str, FloatArray]:
    """Read a checkpoint as float32, without the "bert." prefix and with current LayerNorm parameter names."""
    try:
        tensors = safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is corrupt ({error}); delete it to download it again") from None
    return {
        name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): np.asarray(
            array, np.float32
        )
        for name, array in tensors.items()
    }
