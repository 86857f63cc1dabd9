"""Files that version 0.1.0 stored must load and answer as they did. See `generate_fixtures.py`."""

import fnmatch
import hashlib
import importlib
import json
import shutil
import tarfile
import zipfile
from functools import cache
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest

from data_tfrecord.readers import read_examples
from data_tfrecord.records import Records
from data_tfrecord.storage import proto
from serving.answers import answer_examples
from serving.saved_model.servable import Servable
from ssgn_tf import runs
from ssgn_tf.ablation.runner import get_run_name
from ssgn_tf.config_files import load_config
from ssgn_tf.layers.basic import BuiltLayer
from ssgn_tf.training.trainer import train

TRAINED_RUNS = ["ssgn", "graph-vqa"]
ALL_RUNS = [*TRAINED_RUNS, "ssgn-paper", "ssgn-cascade-gat", "ssgn-custom-layer", "graph-vqa-abstract"]


class Fixtures:
    """The extracted archive."""

    def __init__(self, directory):
        self.directory = directory
        self.expected = json.loads((directory / "expected.json").read_text())
        self.load_run = cache(lambda name: runs.load_run(directory / "runs" / name))

    def assert_stored_answers(self, name, answer_function):
        expected = self.expected[name]["answers"]
        answers = list(answer_function(read_examples([self.directory / self.expected[name]["data"]])))
        assert [(answer.answer, list(answer.evidence), answer.error) for answer in answers] == [
            (answer["answer"], answer["evidence"], "") for answer in expected
        ]
        np.testing.assert_allclose(
            [answer.confidence for answer in answers],
            [answer["confidence"] for answer in expected],
            rtol=1e-3,
        )


@pytest.fixture(scope="module")
def fixtures(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fixtures")
    with tarfile.open(Path(__file__).with_name("fixtures-0.1.0.tar.xz")) as archive:
        archive.extractall(directory)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(Path(__file__).parent)
        importlib.import_module("custom_layer")
    return Fixtures(directory)


def read_arrays(weights_file):
    """Read each array of an HDF5 file, by its path in the file."""
    with h5py.File(weights_file) as file:
        paths = []
        file.visit(paths.append)
        return {path: file[path][()] for path in paths if isinstance(file[path], h5py.Dataset)}


def assert_same_arrays(actual, expected, tolerance=0.0):
    assert sorted(actual) == sorted(expected)
    for path, array in expected.items():
        np.testing.assert_allclose(actual[path], array, rtol=0, atol=tolerance, err_msg=path)


def read_keras_arrays(keras_path):
    with zipfile.ZipFile(keras_path) as archive, archive.open("model.weights.h5") as weights_file:
        return read_arrays(weights_file)


def compute_weights_digest(model):
    return hashlib.sha256(b"".join(weight.numpy().tobytes() for weight in model.weights)).hexdigest()


@pytest.mark.parametrize(("records", "source"), [("scenes", "scenes-train"), ("shapes", "shapes-val")])
def test_records_contain_the_examples_of_their_source_file(fixtures, records, source):
    stored = Records(fixtures.directory / "records" / records).examples()
    expected = read_examples([fixtures.directory / "data" / f"{source}.jsonl"])
    assert list(map(proto.serialize, stored)) == list(map(proto.serialize, expected))


@pytest.mark.parametrize("name", ALL_RUNS)
def test_run_gives_the_stored_answers(fixtures, name):
    fixtures.assert_stored_answers(name, fixtures.load_run(name).answer)


@pytest.mark.parametrize("name", ALL_RUNS)
def test_order_of_weights_is_unchanged(fixtures, name):
    """Optimizer slots, `--init-from` digests and the shipped model's file all depend on this order."""
    assert compute_weights_digest(fixtures.load_run(name)) == fixtures.expected[name]["weights_sha256"]


@pytest.mark.parametrize("name", ALL_RUNS)
def test_stored_path_of_every_weight_is_unchanged(fixtures, name, tmp_path):
    """After a rename, `keep_stored_names` restores the paths."""
    fixtures.load_run(name).network.save_weights(tmp_path / "saved.weights.h5")
    expected = read_arrays(fixtures.directory / "runs" / name / "best.weights.h5")
    assert_same_arrays(read_arrays(tmp_path / "saved.weights.h5"), expected)


def test_fixtures_cover_every_layer_class(fixtures):
    def collect_classes(layer):
        return {type(layer)}.union(*map(collect_classes, layer._layers))

    def list_leaf_classes(base):
        return [leaf for subclass in base.__subclasses__() for leaf in list_leaf_classes(subclass)] or [base]

    covered_classes = set().union(*(collect_classes(fixtures.load_run(name).network) for name in ALL_RUNS))
    assert {
        leaf for leaf in list_leaf_classes(BuiltLayer) if leaf.__module__.startswith("ssgn_tf.")
    } <= covered_classes


@pytest.mark.parametrize("name", TRAINED_RUNS)
def test_keras_file_restores_the_model_and_its_optimizer(fixtures, name, tmp_path):
    stored_path = fixtures.directory / f"{name}.keras"
    model = keras.saving.load_model(stored_path)
    assert int(model.optimizer.iterations) == 24
    assert compute_weights_digest(model) == fixtures.expected[name]["weights_sha256"]
    fixtures.assert_stored_answers(name, model.answer)
    model.save(tmp_path / "saved.keras")
    assert_same_arrays(read_keras_arrays(tmp_path / "saved.keras"), read_keras_arrays(stored_path))


@pytest.mark.parametrize("name", TRAINED_RUNS)
def test_export_gives_the_stored_answers(fixtures, name):
    servable = Servable(fixtures.directory / "exports" / name / "1")

    def run_batch(serialized):
        return servable.run("serve_examples", {"examples": serialized})

    fixtures.assert_stored_answers(name, lambda examples: answer_examples(run_batch, examples))


@pytest.mark.parametrize("name", TRAINED_RUNS)
def test_interrupted_run_resumes_to_the_weights_of_the_uninterrupted_run(fixtures, name, tmp_path, capsys):
    """The SSGN run reads records and a validation file; the Graph VQA run reads JSON Lines and holds out."""
    run_directory = shutil.copytree(fixtures.directory / "interrupted" / name, tmp_path / "run")
    train_path, validation_path = (fixtures.expected[name][key] for key in ("train", "validation"))
    train(
        load_config(run_directory / "config.yaml"),
        [fixtures.directory / train_path],
        validation_path and fixtures.directory / validation_path,
        run_directory,
    )
    assert "Continuing from step 12" in capsys.readouterr().err

    expected_directory = fixtures.directory / "runs" / name
    actual, expected = (read_arrays(path / "last.weights.h5") for path in (run_directory, expected_directory))
    # Softmax ignores the bias of attention keys, so its gradient is rounding error, which Adam amplifies.
    for path in fnmatch.filter(list(expected), "*/transformer_block*/key/vars/1"):
        np.testing.assert_allclose(actual.pop(path), expected.pop(path), rtol=0, atol=1e-3, err_msg=path)
    assert_same_arrays(actual, expected, tolerance=1e-4)
    actual, expected = (runs.RunManifest.read(path) for path in (run_directory, expected_directory))
    assert (actual.finished, actual.best_step) == (True, expected.best_step)


@pytest.mark.parametrize("name", ALL_RUNS)
def test_ablation_run_name_of_a_stored_config_is_unchanged(fixtures, name):
    config = load_config(fixtures.directory / "runs" / name / "config.yaml")
    assert get_run_name(config) == fixtures.expected[name]["ablation_run_name"]


@pytest.mark.parametrize(
    ("config_name", "expected"),
    [
        ("paper", "3415b624baa4"),
        ("textvqa", "8073e4e2df40"),
        ("stvqa", "0957c56dba57"),
        ("small", "f72f24d64529"),
        ("graph-vqa-abstract", "9eff1a3295d0"),
        ("graph-vqa-nlvr", "05a8d47fba0c"),
    ],
)
def test_ablation_run_name_of_a_published_config_is_unchanged(config_name, expected):
    assert get_run_name(load_config(config_name)) == expected
