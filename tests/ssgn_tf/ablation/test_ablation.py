import csv
import sys

import numpy as np
import pytest
import tensorflow as tf

from data_tfrecord.errors import InputError
from ssgn_tf import runs
from ssgn_tf.ablation.results import (
    AblationResult,
    compute_paired_difference,
    validate_table_outputs,
    write_table,
)
from ssgn_tf.ablation.tables import load_table
from ssgn_tf.config_files import list_builtin_configs, load_config
from ssgn_tf.config_overrides import apply_overrides
from ssgn_tf.layers.graph_layer import LAYER_REGISTRY
from ssgn_tf.tasks import SSGN
from tests.factories import (
    TINY_OVERRIDES,
    build_model,
    make_example,
    make_random_example,
    make_training_batch,
    run_cli,
)
from tests.ssgn_tf.models.ssgn import numpy_reference

EXAMPLE = make_random_example(0, 40, 30)
BOXES = {"object": EXAMPLE.objects.boxes.tolist(), "ocr": EXAMPLE.ocr.boxes.tolist()}
EDGE_SETS = {"OTSG": ["ocr_to_object", "object_to_ocr"], "OSG": ["object_to_object"], "TSG": ["ocr_to_ocr"]}
BASE_CONFIG = load_config(
    "paper", [*TINY_OVERRIDES, "text.layers=0", "network={encoder_layers: 1, decoder_layers: 1}"]
)
TABLES = [table for table in list_builtin_configs("tables") if table not in ("teney", "small", "graphs")]
ROWS = [(table, name) for table in TABLES for name in load_table(table).rows]

CUSTOM_LAYER_SOURCE = """
from keras import ops
from ssgn_tf.layers.basic import dense, masked_softmax
from ssgn_tf.layers.graph_layer import GraphLayer

open("imported", "w").close()

class Mean(GraphLayer):
    def __init__(self, config, width):
        super().__init__(config, width)
        self.projection = dense(width, width)
        self.gains = self.add_weight((2,), "ones")

    def call(self, *, receivers, senders, edges, question):
        weights = masked_softmax(ops.zeros_like(edges.mask, self.compute_dtype), edges.mask)
        weights *= self.gains[ops.shape(weights)[0] % 2]  # An export must keep a weight that is indexed.
        return self.projection(receivers.packing.pack(ops.matmul(weights, senders.grid()))), weights
"""


def parse_expected_rules(table, name):
    """Parse a row's name into its graphs, in order, with their pruning rules (None if unpruned)."""
    words = name.replace(",", "").split()
    graph_names = [word for word in words if word in EDGE_SETS]
    rules = {graph: {} for graph in EDGE_SETS}
    if table == "iv" and name != "all in parallel":
        return {graph: {} for graph in graph_names}
    if table == "v" and name != "all pruned":
        return {graph: {} if graph in graph_names else None for graph in rules}
    if name == "zeroed edges" or (words[0] == "GAT" and "spatial" not in words):
        return dict.fromkeys(rules)
    if table == "viii":
        rules["OSG"] = {"overlap": words[0].lower(), "epsilon": float(words[1])}
    elif table == "ix" and graph_names:
        rules[words[0]] = {f"{words[0].lower()}_theta": float(words[1])}
    elif table == "fig4":
        threshold = float(words[1])
        rules["TSG"] = (
            {"alpha": threshold} if words[0] == "alpha" else {"beta": threshold, "gamma": float(words[3])}
        )
    return rules


@pytest.fixture(scope="module")
def base_model():
    return SSGN.for_data(BASE_CONFIG, lambda: [EXAMPLE])


@pytest.fixture(scope="module")
def data(base_model):
    """The training batch of every row, because no row changes the preprocessing."""
    return make_training_batch(base_model, [EXAMPLE])


@pytest.fixture(scope="module")
def default_logits(base_model, data):
    return base_model(data[0]).numpy()


@pytest.mark.parametrize(("table", "name"), ROWS)
def test_row_has_the_graphs_that_its_name_describes_and_trains(table, name, base_model, data, default_logits):
    config = apply_overrides(BASE_CONFIG, load_table(table).rows[name].config)
    assert (config == BASE_CONFIG) == (name == load_table(table).reference_row)
    model = base_model if config == BASE_CONFIG else SSGN.for_data(config, lambda: [EXAMPLE])
    _, explain_outputs = model.network.encode(data[0])
    expected = {
        edges: (graph, rules)
        for graph, rules in parse_expected_rules(table, name).items()
        for edges in EDGE_SETS[graph]
    }
    assert [key.removesuffix("_mask") for key in explain_outputs if key.endswith("_mask")] == list(expected)
    for edges, (graph, rules) in expected.items():
        senders, receivers = (BOXES[node_type] for node_type in edges.split("_to_"))
        size = EXAMPLE.width, EXAMPLE.height
        mask = [
            [
                rules is None or numpy_reference.has_edge(graph.lower(), receiver, sender, size, **rules)
                for sender in senders
            ]
            for receiver in receivers
        ]
        np.testing.assert_array_equal(explain_outputs[f"{edges}_mask"][0], mask)
    if model is base_model:
        return
    assert not np.array_equal(model(data[0]).numpy(), default_logits)

    # A pruning rule changes only the boolean masks, so such a row has the gradient ops of the base model.
    pruning_keys = {"graph": {"pruning"}}
    if config.model_dump(exclude=pruning_keys) != BASE_CONFIG.model_dump(exclude=pruning_keys):
        initial_weights = model.get_weights()
        model.compile("sgd")
        assert tf.math.is_finite(model.train_step(data)["loss"])
        updated_weights = model.get_weights()
        assert all(np.isfinite(weight).all() for weight in updated_weights)
        assert not all(map(np.array_equal, updated_weights, initial_weights, strict=True))


@pytest.mark.parametrize("table", ["small", "graphs"])
def test_rows_of_table_have_distinct_losses(table):
    words = [("No", [0, 0, 20, 9]), ("entry!", [22, 0, 60, 9]), ("far", [350, 250, 390, 295])]
    example, base_config = (
        make_example(words, ["sign"], answers=["no entry", "no far"]),
        load_config("small", TINY_OVERRIDES),
    )
    rows, losses = load_table(table).rows, set()
    for row in rows.values():
        model = SSGN.for_data(apply_overrides(base_config, row.config), lambda: [example])
        inputs, targets = make_training_batch(model, [example])
        losses.add(float(model.compute_loss(inputs, targets, model(inputs))))
    assert np.isfinite(list(losses)).all()
    assert len(losses) == len(rows)


def test_model_with_every_structural_option_exports(tmp_path):
    graph = "{layer: gat, soft_pruning: median, pruned_edges: zeroed, stages: [[otsg, osg, tsg]]}"
    overrides = "graph.pruning.overlap=ciou", "network={encoder: cascade, decoder_layers: 1}", "text.layers=0"
    model = build_model("paper", [EXAMPLE], f"graph={graph}", *overrides)
    assert model.export(tmp_path / "model").name == "1"  # `export` compares its answers with the model's


def test_paired_interval_matches_expected_values():
    difference, margin = compute_paired_difference([11, 22, 33], [10, 20, 30])
    assert (difference, margin) == pytest.approx((2, 4.303 / 3**0.5), 1e-3)
    assert compute_paired_difference([3], [1]) == (2, None)


def test_row_names_are_escaped(tmp_path):
    results = [AblationResult(name, "accuracy", [1, 2], {}, None, []) for name in ("=1+1", "a|<b>")]
    assert "| a\\|\\<b\\> |" in write_table(results, "=1+1", tmp_path, "t")
    assert '\n"\'=1+1",' in (tmp_path / "t.csv").read_text()


@pytest.mark.parametrize("file_name", ["table.csv", "table.md"])
def test_only_an_earlier_result_table_is_replaced(tmp_path, file_name):
    write_table([AblationResult("row", "exact", [1], None, None, [])], "row", tmp_path, "table")
    validate_table_outputs(tmp_path, "table", overwrite=False)
    (tmp_path / file_name).write_text("notes")
    with pytest.raises(InputError, match=f"{file_name}.*--overwrite"):
        validate_table_outputs(tmp_path, "table", overwrite=False)


def test_invalid_table_error_includes_the_key(tmp_path):
    (tmp_path / "t.yaml").write_text("rows: {custom: {graph: {residual: true}}}")
    with pytest.raises(InputError, match=r"t.yaml: rows: custom: config: Field required"):
        load_table(tmp_path / "t.yaml")


def test_custom_layer_is_trained_and_exported_but_never_imported_by_a_run(job, monkeypatch):
    directory = job.directory
    (directory / "custom_layers.py").write_text(CUSTOM_LAYER_SOURCE)
    (directory / "rows.yaml").write_text(
        "rows: {custom: {config: {graph: {layer: 'custom_layers:Mean'}}, paper: 1.5}}"
    )
    options = "--config", "job.yaml", "--train", job.data, "--val", job.validation, "--seeds", 1
    table = run_cli("ablate", "rows.yaml", *options, "--out", "ablation", cwd=directory).stdout
    assert table == (directory / "ablation" / "table-rows.md").read_text()
    (row,) = csv.DictReader((directory / "ablation" / "table-rows.csv").read_text().splitlines())
    run_directory = directory / "ablation" / "runs" / row["runs"]
    # Every question has a single answer, so the metric `auto` is resolved to exact match.
    assert float(row["exact"]) == runs.RunManifest.read(run_directory).validation["exact"]
    assert (row["paper_accuracy"], row["osg_pruned"]) == ("1.5", "")
    assert 0 < float(row["tsg_pruned"]) < 100

    (directory / "imported").unlink()
    monkeypatch.chdir(directory)
    monkeypatch.syspath_prepend(directory)
    with pytest.raises(InputError, match=r"custom_layers:Mean is not loaded.*ssgn --import custom_layers"):
        runs.load_run(run_directory)
    assert "custom_layers" not in sys.modules
    assert "custom_layers:Mean" not in LAYER_REGISTRY
    assert not (directory / "imported").exists()
    assert run_cli(
        "--import", "custom_layers", "export", run_directory, "--out", "custom-model", cwd=directory
    ).stdout.endswith("1\n")
