import os
import subprocess
import sys

import numpy as np
import pytest

from data_tfrecord.errors import SetupError
from data_tfrecord.fields import from_mapping
from ssgn_tf import load_pipeline, runs
from ssgn_tf.config_files import load_config
from ssgn_tf.optimization.transfer import validate_same_architecture
from ssgn_tf.presets import get_preset_directory, is_preset
from ssgn_tf.presets.serialization import load_preset, save_preset

RECEIPT_LINES = [
    ("CORNER BAKERY LTD",),
    ("14 Mill Road, Leeds",),
    ("Date: 14/03/2024",),
    ("Rye bread", "3.20"),
    ("Apple pie", "9.30"),
    ("Total:12.50",),
    ("Cash", "20.00"),
    ("Change", "7.50"),
]


@pytest.fixture(scope="module")
def default_model():
    return runs.load_model("default")


def make_receipt(question):
    ocr = [
        {
            "text": text,
            "box": [20 + 300 * column, 20 + 32 * row, 20 + 300 * column + 12 * len(text), 42 + 32 * row],
        }
        for row, line in enumerate(RECEIPT_LINES)
        for column, text in enumerate(line)
    ]
    return from_mapping({"question": question, "width": 420, "height": 320, "ocr": ocr})


def test_default_model_reads_a_receipt_and_reports_an_absent_field():
    expected = {"total": "12.50", "date": "14/03/2024", "company": "CORNER BAKERY LTD", "fax number": ""}
    answers = load_pipeline().answer_examples(make_receipt(f"what is the {name}?") for name in expected)
    assert [answer.answer for answer in answers] == list(expected.values())


def test_second_use_needs_neither_keras_nor_the_hub(tmp_path):
    words, question = ["Invoice", "4471", "Total", "12.50"], "what is the total?"
    expected = load_pipeline()(ocr=words, question=question)
    script = (
        f"import sys, ssgn_tf; print(ssgn_tf.load_pipeline()(ocr={words}, question={question!r}));"
        "sys.exit('keras' in sys.modules)"
    )
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == f"{expected}\n"
    )


def test_failed_download_on_first_use_names_the_file(tmp_path, monkeypatch):
    for name in ("SSGN_CACHE_DIR", "HF_HUB_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(
        SetupError, match=r"cannot compile the model `default`: .*hf download .* config\.json"
    ):
        load_pipeline()


def test_default_model_outputs_only_closed_answers_from_its_vocabulary(default_model):
    assert default_model.vocabulary.answer_words == ("yes", "no")


@pytest.mark.parametrize("config_name", ["default", "extract", "small"])
def test_default_model_can_initialize_builtin_config(default_model, config_name):
    validate_same_architecture(default_model.config, load_config(config_name))


def test_default_preset_is_at_most_20_megabytes():
    assert sum(path.stat().st_size for path in get_preset_directory("default").iterdir()) <= 20e6


def test_saved_preset_restores_weights_within_quantization_error(default_model, tmp_path):
    model = default_model.clone_with_dtype("float32")
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign_add(rng.uniform(-0.01, 0.01, weight.shape).astype(np.float32))
    save_preset(model, tmp_path / "preset")
    for actual, expected in zip(
        load_preset(tmp_path / "preset").get_weights(), model.get_weights(), strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-3, rtol=1e-3)


def test_existing_path_takes_precedence_over_the_preset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert is_preset("default")
    (tmp_path / "default").mkdir()
    assert not is_preset("default")
