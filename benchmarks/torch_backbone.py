"""Run a backbone under Keras' torch backend, without TensorFlow. It needs PyTorch, Keras and pydantic.

`logits` computes the logits of the cases that `benchmarks.torch_agreement` wrote. `train` times a training
step of `paper`, on a GPU if there is one, and prints JSON to compare with `benchmarks.eager_ssgn train`.

    KERAS_BACKEND=torch python -m benchmarks.torch_backbone logits DIRECTORY...
    KERAS_BACKEND=torch python -m benchmarks.torch_backbone train --batch 128
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from keras import ops, tree
from numpy.typing import NDArray

from benchmarks import paper_examples
from benchmarks.eager_ssgn import measure_steps, update_weights
from data_tfrecord.example import Example
from ssgn_tf.models.graph_vqa.backbone import GraphVQANetwork
from ssgn_tf.models.graph_vqa.config import GraphVQAConfig
from ssgn_tf.models.graph_vqa.vocabulary import GraphVQAVocabulary
from ssgn_tf.models.ssgn.backbone import SSGNNetwork
from ssgn_tf.models.ssgn.config import PHOC_DIM, SSGNConfig
from ssgn_tf.models.ssgn.vocabulary import SPECIAL_WORDS, START, SSGNVocabulary

_CLASSES_BY_TASK: dict[str, tuple[Any, Any, Any]] = {
    "SSGN": (SSGNNetwork, SSGNConfig, SSGNVocabulary),
    "GraphVQA": (GraphVQANetwork, GraphVQAConfig, GraphVQAVocabulary),
}


def write_logits(directory: Path) -> None:
    """Load the backbone and the inputs in `directory`, and write `logits.npy` there."""
    stored = json.loads((directory / "model.json").read_text())
    network_class, config_class, vocabulary_class = _CLASSES_BY_TASK[stored["task"]]
    network = network_class(
        config_class.model_validate_json(stored["config"]),
        vocabulary_class.model_validate_json(stored["vocabularies"]),
    )
    network.set_weights(list(np.load(directory / "weights.npz").values()))
    inputs = tree.map_structure(ops.convert_to_tensor, dict(np.load(directory / "inputs.npz")))
    with torch.no_grad():
        np.save(directory / "logits.npy", ops.convert_to_numpy(network(inputs)))


def build_paper_inputs(examples: Sequence[Example]) -> dict[str, NDArray[Any]]:
    """Pad the boxes and features of `examples`. The token ids and the PHOC vectors are random."""
    rng, batch_size = np.random.default_rng(0), len(examples)
    inputs: dict[str, NDArray[Any]] = {
        "image_size": np.array([[example.width, example.height] for example in examples], np.float32),
        "dropout_seed": np.zeros((batch_size, 2), np.int32),
    }
    for node_type, attribute_name in (("object", "objects"), ("ocr", "ocr")):
        regions = [getattr(example, attribute_name) for example in examples]
        max_count = max(map(len, regions))
        if node_type == "ocr":
            max_count = min(max_count, paper_examples.MAX_WORD_COUNT)
            inputs["ocr_phoc"] = rng.random((batch_size, max_count, PHOC_DIM), np.float32).round()
        inputs[f"{node_type}_count"] = np.minimum(list(map(len, regions)), max_count, dtype=np.int32)
        rows = [{"boxes": entries.boxes, **entries.features} for entries in regions]
        for name in rows[0]:
            padded = [np.pad(row[name], [(0, max_count), (0, 0)])[:max_count] for row in rows]
            inputs[f"{node_type}_{name}"] = np.stack(padded)
    for name, length in (
        ("question_token_ids", paper_examples.TYPICAL_QUESTION_LENGTH),
        ("decoder_input_ids", paper_examples.TYPICAL_STEP_COUNT),
    ):
        inputs[name] = rng.integers(len(SPECIAL_WORDS), 1000, (batch_size, length), np.int32)
    inputs["decoder_input_ids"][:, 0] = START
    return inputs


def measure_training(batch_size: int, repeat_count: int) -> dict[str, Any]:
    """Time the baseline's loss, clipping and optimizer on the `paper` backbone with typical examples."""
    answer_word_count = paper_examples.ANSWER_VOCABULARY_SIZE - len(SPECIAL_WORDS)
    vocabulary = SSGNVocabulary(
        word_pieces=tuple(map(str, range(paper_examples.WORDPIECE_VOCABULARY_SIZE))),
        answer_words=tuple(map(str, range(answer_word_count))),
    )
    network = SSGNNetwork(SSGNConfig(), vocabulary)  # The defaults are the paper's sizes.
    examples = paper_examples.generate_typical_examples(None, batch_size)
    inputs = tree.map_structure(ops.convert_to_tensor, build_paper_inputs(examples))
    optimizer = torch.optim.Adam([weight.value for weight in network.trainable_weights], 1e-4)
    return measure_steps(
        lambda: update_weights(optimizer, network(inputs, training=True), inputs["decoder_input_ids"].long()),
        batch_size,
        repeat_count,
        inputs["image_size"].device,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["logits", "train"])
    parser.add_argument("directories", type=Path, nargs="*", help="The cases of `logits`.")
    parser.add_argument("--batch", type=int, default=128, help="The batch size of `train`.")
    parser.add_argument("--repeats", type=int, default=5, help="The number of timed steps.")
    arguments = parser.parse_args()
    if arguments.job == "train":
        print(json.dumps(measure_training(arguments.batch, arguments.repeats)))
    else:
        for directory in arguments.directories:
            write_logits(directory)


if __name__ == "__main__":
    main()
