from pathlib import Path

import pytest
from tensorflow.core.framework.types_pb2 import DT_BFLOAT16
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from data_tfrecord.storage.proto import serialize
from serving.saved_model.servable import Servable
from ssgn_tf.cli.export import export
from tests.factories import build_model, make_random_example

EXAMPLES = [make_random_example(seed) for seed in range(2)]


def test_bfloat16_export_computes_in_bfloat16_and_agrees_with_float32(tmp_path, capsys):
    overrides = "text.layers=0", "network={encoder_layers: 0, decoder_layers: 1}", "graph.stages=[[tsg]]"
    model = build_model("paper", EXAMPLES, *overrides, "answers.max_steps=2", noise_stddev=0.3)
    model.save(tmp_path / "model.keras")
    export(str(tmp_path / "model.keras"), tmp_path / "export", "bfloat16")
    version_directory = Path(capsys.readouterr().out.strip())
    assert version_directory == tmp_path / "export" / "1"

    graph = (
        SavedModel.FromString((version_directory / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def
    )
    nodes = [node for function in graph.library.function for node in function.node_def]
    assert DT_BFLOAT16 in {node.attr["T"].type for node in nodes if node.op == "MatMul"}

    outputs = Servable(version_directory).run("serve_examples", {"examples": list(map(serialize, EXAMPLES))})
    expected = list(model.answer(EXAMPLES))
    assert [answer.decode() for answer in outputs["answer"]] == [answer.answer for answer in expected]
    assert list(outputs["confidence"]) == pytest.approx([answer.confidence for answer in expected], abs=0.05)
