"""Generate `fixtures-0.1.0.tar.xz`: the files that version 0.1.0 stores, and the answers that it gives.

This script imports the modules of commit 638c8f1 and runs only there. From a checkout of that commit:

    PYTHONPATH=. python PATH/TO/tests/compatibility/generate_fixtures.py

Do not regenerate the archive with later code: its purpose is to stay as that version wrote it.
"""

import contextlib
import hashlib
import json
import pickle
import shutil
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from ssgn_tf.training.run import train
from tests.graph_vqa.scenes import row as make_graph_vqa_row

from data_tfrecord.readers import read_examples
from data_tfrecord.records import write_records
from data_tfrecord.synthetic.features import featured_example
from data_tfrecord.synthetic.scenes import scenes
from ssgn_tf import runs
from ssgn_tf.config_files import load_config
from ssgn_tf.tasks import task_for
from ssgn_tf.training import ablation, callbacks

ARCHIVE_PATH = Path(__file__).resolve().with_name("fixtures-0.1.0.tar.xz")

SCHEDULE = "train={steps: 24, batch_size: 8, validations: 2, warmup_steps: 4, decay_steps: [18]}"
TINY_SSGN = [
    "text={preset: null, layers: 1, width: 4, heads: 1, learnt_pieces: 200}",
    "network={width: 8, heads: 2, encoder_layers: 1, decoder_layers: 1}",
    "graph.edge_width=4",
]
FEATURE_DIMS = "inputs={appearance_width: 8, fasttext_width: 6}"
TINY_GRAPH_VQA = ["network.width=8", "question={vectors: null, min_count: 1}", "answers.min_count=1"]

# Name: (built-in config, overrides, training data, validation data, test data).
TRAINED_RUNS = {
    "ssgn": (
        "small",
        [*TINY_SSGN, SCHEDULE, "train.learning_rate=0.01", "graph.stages=[[tsg]]"],
        *("records/scenes", "data/scenes-val.jsonl", "data/scenes-val.jsonl"),
    ),
    "graph-vqa": (
        "graph-vqa-nlvr",
        [*TINY_GRAPH_VQA, SCHEDULE],
        *("data/shapes-train.jsonl", None, "data/shapes-val.jsonl"),
    ),
}
# Runs with random weights, for the layers that the trained runs lack. Name: (config, overrides, data).
UNTRAINED_RUNS = {
    "ssgn-paper": (
        "paper",
        [*TINY_SSGN, FEATURE_DIMS, "network.decoder_layers=2", "graph.stages=[[otsg, osg, tsg]]"],
        "records/features",
    ),
    "ssgn-cascade-gat": (
        "paper",
        [
            *(*TINY_SSGN, FEATURE_DIMS, "inputs={fc7: fc7, ocr: [word_pieces, appearance, box]}"),
            *("text.width=8", "network.encoder=cascade", "graph.layer=gat"),
        ],
        "records/features",
    ),
    "ssgn-custom-layer": (
        "demo",
        [*TINY_SSGN, "graph.layer=custom_layer:MeanAggregation"],
        "data/scenes-val.jsonl",
    ),
    "graph-vqa-abstract": ("graph-vqa-abstract", TINY_GRAPH_VQA, "data/shapes-val.jsonl"),
}


def write_data():
    Path("data").mkdir()
    datasets = {
        "scenes-train": scenes(40, 0),
        "scenes-val": scenes(8, 1),
        "shapes-train": map(make_graph_vqa_row, range(40)),
        "shapes-val": map(make_graph_vqa_row, range(40, 48)),
    }
    for name, rows in datasets.items():
        Path(f"data/{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    write_records(read_examples([Path("data/scenes-train.jsonl")]), "records/scenes")
    write_records(read_examples([Path("data/shapes-val.jsonl")]), "records/shapes")
    dimensions = {"appearance_width": 8, "fasttext_width": 6}
    write_records(
        (featured_example(seed, objects=5, tokens=6, **dimensions) for seed in range(6)), "records/features"
    )
    Path("fc7").mkdir()
    rng = np.random.default_rng(0)
    for name, shape in (("fc7_w", (8, 8)), ("fc7_b", (8,))):
        Path(f"fc7/{name}.pkl").write_bytes(pickle.dumps(rng.normal(size=shape).astype(np.float32)))


def describe_run(name, data_path):
    model = runs.load_run(Path("runs", name))
    return {
        "data": data_path,
        "weights_sha256": hashlib.sha256(b"".join(w.numpy().tobytes() for w in model.weights)).hexdigest(),
        "ablation_run_name": ablation._name(model.config),
        "answers": [
            {"answer": answer.answer, "confidence": answer.confidence, "evidence": answer.evidence}
            for answer in model.answer(read_examples([Path(data_path)]))
        ],
    }


def write_trained_run(name, config_name, overrides, train_path, validation_path, test_path):
    directory = Path("runs", name)
    save_checkpoint = callbacks.Checkpoints.on_epoch_end

    def save_and_copy(callback, epoch, logs):
        """After the first epoch, the run directory is what a killed process would leave."""
        save_checkpoint(callback, epoch, logs)
        if epoch == 0:
            shutil.copytree(directory, Path("interrupted", name), ignore=shutil.ignore_patterns("logs"))

    with mock.patch.object(callbacks.Checkpoints, "on_epoch_end", save_and_copy):
        validation = Path(validation_path) if validation_path else None
        train(load_config(config_name, overrides), [Path(train_path)], validation, directory)
    shutil.rmtree(directory / "logs")

    # The last step's optimizer state, with the run's best weights and calibration.
    model = runs.untrained_model(directory)
    model.compile()
    runs.load_weights(model, directory / "last.weights.h5")
    runs.load_weights(model.network, directory / "best.weights.h5")
    model.save(f"{name}.keras")
    model.export(Path("exports", name))
    return describe_run(name, test_path) | {"train": train_path, "validation": validation_path}


def write_untrained_run(name, config_name, overrides, data_path):
    config = load_config(config_name, overrides)
    model = task_for(config).for_data(config, lambda: read_examples([Path(data_path)]))
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(weight.numpy() + rng.normal(0, 0.2, weight.shape))
    if config.model == "ssgn":  # Short answers keep the confidences far from 0.
        bias = model.network.decoder.word_bias
        bias.assign(bias.numpy() + 2)
    directory = Path("runs", name)
    directory.mkdir()
    manifest = runs.RunManifest(
        version=1, data_digest="", training_examples=0, unproducible_percent=0, finished=True
    )
    runs.create_run(directory, model, manifest)
    runs.keep_best(directory, model, 0, {})
    return describe_run(name, data_path)


def clear_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main():
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        write_data()
        expected = {name: write_trained_run(name, *spec) for name, spec in TRAINED_RUNS.items()}
        expected |= {name: write_untrained_run(name, *spec) for name, spec in UNTRAINED_RUNS.items()}
        Path("expected.json").write_text(json.dumps(expected, indent=1))
        shutil.rmtree("fc7")
        with tarfile.open(ARCHIVE_PATH, "w:xz", preset=9) as archive:
            for path in sorted(Path().iterdir()):
                archive.add(path, filter=clear_owner)


if __name__ == "__main__":
    main()
