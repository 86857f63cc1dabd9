import json
import pickle

import keras_hub
import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

from data_tfrecord.errors import InputError, SetupError
from data_tfrecord.extractors import hub
from ssgn_tf.layers.basic import skip_dropout
from ssgn_tf.layers.packing import Packing
from ssgn_tf.optimization.pretrained import Bert
from tests.factories import build_model, make_example, make_random_example, make_training_batch
from tests.ssgn_tf.models.ssgn import numpy_reference

WORD_PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "what", "is", "it", "?", "cafe", "##s"]
CLS_ID, SEP_ID = 2, 3
PINNED_REPOSITORY = "cross-encoder/ms-marco-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def preset(tmp_path_factory):
    """The directory of a tiny random BERT in keras-hub's format."""
    directory = str(tmp_path_factory.mktemp("bert"))
    bert = keras_hub.models.BertBackbone(len(WORD_PIECES), 3, 2, 16, 64)
    rng = np.random.default_rng(0)
    bert.set_weights([weight + rng.normal(0, 0.2, weight.shape) for weight in bert.get_weights()])
    bert.save_to_preset(directory)
    keras_hub.models.BertTokenizer(WORD_PIECES, lowercase=True).save_to_preset(directory)
    return directory


@pytest.fixture
def snapshot_directory(tmp_path, monkeypatch):
    """The pinned revision's directory in an empty Hub cache. Every download fails."""

    def fail_download(*args, **kwargs):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail_download)
    repository_directory = tmp_path / f"models--{PINNED_REPOSITORY.replace('/', '--')}"
    directory = repository_directory / "snapshots" / hub.PINNED_REVISIONS[PINNED_REPOSITORY]
    directory.mkdir(parents=True)
    return directory


def write_transformers_bert(directory, prefix="", norm_names=("weight", "bias")):
    """Write a random two-layer BERT in the Transformers format."""
    embedding_sizes = {"word": len(WORD_PIECES), "position": 512, "token_type": 2}
    shapes = {f"embeddings.{name}_embeddings.weight": (size, 8) for name, size in embedding_sizes.items()}
    kernel_shapes, norm_modules = {"pooler.dense": (8, 8)}, ["embeddings.LayerNorm"]
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            kernel_shapes[f"{layer}.attention.{name}"] = (8, 8)
        kernel_shapes |= {f"{layer}.intermediate.dense": (32, 8), f"{layer}.output.dense": (8, 32)}
        norm_modules += [f"{layer}.attention.output.LayerNorm", f"{layer}.output.LayerNorm"]
    for module, shape in kernel_shapes.items():
        shapes |= {f"{module}.weight": shape, f"{module}.bias": shape[:1]}
    shapes |= {f"{module}.{name}": (8,) for module in norm_modules for name in norm_names}
    rng = np.random.default_rng(0)
    tensors = {prefix + name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    safetensors.numpy.save_file(tensors, directory / "model.safetensors")
    config = {"model_type": "bert", "vocab_size": len(WORD_PIECES), "max_position_embeddings": 512}
    config |= {"num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": 8, "intermediate_size": 32}
    (directory / "config.json").write_text(json.dumps(config))
    (directory / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": False}))
    (directory / "vocab.txt").write_text("".join(f"{piece}\n" for piece in WORD_PIECES))


@pytest.mark.parametrize(("prefix", "norm_names"), [("", ("weight", "bias")), ("bert.", ("gamma", "beta"))])
def test_cached_hub_preset_loads_offline_and_matches_keras_hubs_converter(
    snapshot_directory, prefix, norm_names
):
    write_transformers_bert(snapshot_directory, prefix, norm_names)
    actual, expected = Bert(f"hf://{PINNED_REPOSITORY}"), Bert(str(snapshot_directory))
    for name in ("word_pieces", "lower_case", "hidden_dim", "num_heads", "num_layers"):
        assert getattr(actual, name) == getattr(expected, name)
    assert len(actual.layer_weights) == 6
    for name, arrays in actual.layer_weights.items():
        for array, expected_array in zip(arrays, expected.layer_weights[name], strict=True):
            np.testing.assert_array_equal(array.reshape(expected_array.shape), expected_array)


@pytest.mark.usefixtures("snapshot_directory")
def test_uncached_hub_preset_reports_a_failed_download():
    with pytest.raises(SetupError, match=r"text\.preset: .*the download of config\.json .* failed"):
        build_model("small", [make_example()], f"text.preset=hf://{PINNED_REPOSITORY}")


def test_truncated_hub_checkpoint_raises_input_error(snapshot_directory):
    write_transformers_bert(snapshot_directory)
    path = snapshot_directory / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"model\.safetensors is corrupt"):
        Bert(f"hf://{PINNED_REPOSITORY}")


def test_question_states_match_the_first_layers_of_keras_hubs_bert(preset):
    examples = [make_example(question="What is it? Cafés"), make_example(question="it")]
    model = build_model("small", examples, f"text.preset={preset}", "text.layers=2")
    token_ids = make_training_batch(model, examples)[0]["question_token_ids"].numpy()
    assert token_ids.tolist() == [[2, 5, 6, 7, 8, 9, 10, 3], [2, 7, 3, -1, -1, -1, -1, -1]]
    bert, padding_mask = keras_hub.models.BertBackbone.from_preset(preset, num_layers=2), token_ids >= 0
    inputs = {
        "token_ids": np.maximum(token_ids, 0),
        "segment_ids": 0 * token_ids,
        "padding_mask": padding_mask,
    }
    expected = bert(inputs)["sequence_output"].numpy()[padding_mask]
    actual = model.network.text(tf.constant(token_ids), dropout=skip_dropout).states
    np.testing.assert_allclose(actual, expected, atol=2e-3)  # keras-hub approximates BERT's GELU.


def test_ocr_states_match_keras_hubs_bert_on_a_sentence_pair(preset):
    examples = [
        make_example(question="what?"),
        make_example(["Cafés", "it"], question="it"),
        # 150 word pieces. The second window starts inside word 85.
        make_example(["is", "cafes"] * 50, question="is"),
    ]
    model = build_model("small", examples, f"text.preset={preset}", "text.layers=3")
    inputs, bert = make_training_batch(model, examples)[0], keras_hub.models.BertBackbone.from_preset(preset)

    def encode_pair(question_ids, ocr_ids):
        token_ids = np.array([[CLS_ID, *question_ids, SEP_ID, *ocr_ids, SEP_ID]])
        question_length = len(question_ids) + 2
        segment_ids = (np.arange(token_ids.size)[None] >= question_length).astype(int)
        outputs = bert({"token_ids": token_ids, "segment_ids": segment_ids, "padding_mask": token_ids > 0})
        return np.split(outputs["sequence_output"].numpy()[0, :-1], [question_length])

    long_ids = [6, 9, 10] * 50
    windows = [([5, 8], []), ([7], [9, 10, 7]), ([6], long_ids[:128]), ([6], long_ids[128:])]
    expected_questions, token_states = zip(*(encode_pair(*window) for window in windows), strict=True)
    word_ends = np.cumsum([2, 1] + [1, 2] * 50)
    expected_words = [states.mean(0) for states in np.split(np.concatenate(token_states), word_ends[:-1])]
    packing = Packing.from_lengths(inputs["ocr_count"], 100)
    question, word_states = model.network.text.encode_with_ocr(
        inputs["question_token_ids"], inputs["ocr_context"], packing, skip_dropout
    )
    np.testing.assert_allclose(question.states, np.concatenate(expected_questions[:3]), atol=3e-3)
    np.testing.assert_allclose(packing.unpack(word_states)[packing.mask], expected_words, atol=3e-3)


def test_page_layers_match_keras_hubs_bert_on_separate_sequences(preset):
    long_words, long_ids = ["is", "cafes"] * 50, [6, 9, 10] * 50
    # The second and the last page repeat the one before. The third differs from the second only in length.
    pages = [long_words, long_words, long_words[:2], [], ["it"], ["it"]]
    page_ids = [long_ids, long_ids, long_ids[:3], [], [7], [7]]
    questions = [("what?", [5, 8]), ("is", [6])] * 3
    examples = [make_example(words, question=text) for words, (text, _) in zip(pages, questions, strict=True)]
    overrides = [f"text.preset={preset}", "text.layers=3", "text.page_layers=2", "inputs.ocr=[context]"]
    model = build_model("small", examples, *overrides, "caps.ocr=null")
    inputs, bert = make_training_batch(model, examples)[0], keras_hub.models.BertBackbone.from_preset(preset)

    def run_page_layers(token_ids, positions, segment_ids):
        states = bert.token_embedding(np.array(token_ids)) + bert.segment_embedding(np.array(segment_ids))
        states = bert.embeddings_layer_norm(states + bert.position_embedding.get_weights()[0][positions])
        return bert.transformer_layers[1](bert.transformer_layers[0](states[None]))

    def encode_window(question_ids, window_ids):
        question_length, window_length = len(question_ids) + 2, len(window_ids) + 1
        question = run_page_layers(
            [CLS_ID, *question_ids, SEP_ID], list(range(question_length)), [0] * question_length
        )
        window = run_page_layers(
            [CLS_ID, SEP_ID, *window_ids, SEP_ID],
            [0, 1, *range(12, 12 + window_length)],
            [0, 0] + [1] * window_length,
        )
        outputs = bert.transformer_layers[2](np.concatenate([question, window[:, 2:]], 1))
        return np.split(outputs.numpy()[0, :-1], [question_length])

    expected_questions, expected_words = [], []
    for words, token_ids, (_, question_ids) in zip(pages, page_ids, questions, strict=True):
        windows = [
            encode_window(question_ids, token_ids[i : i + 128]) for i in range(0, len(token_ids) or 1, 128)
        ]
        expected_questions.append(windows[0][0])
        word_ends = np.cumsum([1 + (word == "cafes") for word in words], dtype=int)
        token_states = np.concatenate([states for _, states in windows])
        expected_words += [states.mean(0) for states in np.split(token_states, word_ends)[:-1]]
    packing = Packing.from_lengths(inputs["ocr_count"], 100)
    question, word_states = model.network.text.encode_with_ocr(
        inputs["question_token_ids"], inputs["ocr_context"], packing, skip_dropout
    )
    np.testing.assert_allclose(question.states, np.concatenate(expected_questions), atol=3e-3)
    np.testing.assert_allclose(packing.unpack(word_states)[packing.mask], expected_words, atol=3e-3)


def test_preset_with_another_hidden_dim_raises_input_error(preset):
    with pytest.raises(InputError, match=r"needs text\.width 16.*Received: text\.width=32"):
        build_model("small", [make_example()], f"text.preset={preset}", "text.width=32")


def test_benchmark_config_loads_fc7_and_a_vocabulary_file(tmp_path):
    rng, example = np.random.default_rng(0), make_random_example(0)
    weight, bias = rng.normal(size=(8, 8)).astype(np.float32), rng.normal(size=8).astype(np.float32)
    (tmp_path / "fc7_w.pkl").write_bytes(pickle.dumps(weight))
    (tmp_path / "fc7_b.pkl").write_bytes(pickle.dumps(bias))
    (tmp_path / "words.txt").write_text("<pad>\n<s>\n</s>\nSTOP\nstop\nyes\n")
    overrides = f"inputs.fc7={tmp_path}", f"answers.vocabulary_file={tmp_path / 'words.txt'}"
    model = build_model("stvqa-task2", [example], *overrides)
    assert model.vocabulary.answer_words == ("stop", "yes")
    embedding, boxes = model.network.embeddings["object"], example.objects.boxes
    fc6 = example.objects.features["appearance"]
    fc7 = np.maximum(fc6 @ weight.T + bias, 0)
    features = {"appearance": fc7 / np.sqrt(np.mean(fc7**2, 1, keepdims=True)), "box": boxes}
    expected = sum(
        numpy_reference.apply_projection(embedding.projections[name], rows) for name, rows in features.items()
    )
    np.testing.assert_allclose(embedding({"appearance": fc6, "box": boxes}), expected, atol=1e-4)
    model.compile()
    assert model.optimizer.rate_factors.count(0.1) == 4


def test_missing_fc7_error_includes_the_config_key():
    with pytest.raises(InputError, match=r"inputs.fc7: fc7/fc7_w.pkl: no such file"):
        build_model("textvqa", [make_random_example(0)])
