from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

from serving.saved_model import session
from serving.saved_model.servable import Servable
from tests.serving.toy_model import build_inputs, build_serialized_inputs, make_page

INPUTS = build_serialized_inputs(make_page(3, widest_index=1))


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("SSGN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def get_answer(version_directory):
    outputs = Servable(version_directory).run("serve_examples", INPUTS)
    return outputs["answer"][0], outputs["confidence"][0]


def test_second_load_does_not_run_grappler(base_path, monkeypatch):
    get_answer(base_path / "1")
    monkeypatch.delattr(session, "build_subgraph")
    assert get_answer(base_path / "1") == (b"w1", 0.5)


def test_cache_distinguishes_graphs_at_one_path(tmp_path):
    for factor in (2.0, 3.0):
        with tf.Graph().as_default(), tf.compat.v1.Session() as graph_session:
            x = tf.compat.v1.placeholder(tf.float32, [None], "x")
            path = tmp_path / str(factor)
            tf.compat.v1.saved_model.simple_save(graph_session, str(path), {"x": x}, {"y": x * factor})
        path.rename(tmp_path / "model")
        assert Servable(tmp_path / "model").run("serving_default", {"x": [5.0]})["y"] == [5 * factor]
        (tmp_path / "model").rename(path)


@pytest.mark.parametrize(
    "corrupt",
    [lambda data: b"", lambda data: data[:-1], lambda data: data[:30] + bytes([data[30] ^ 1]) + data[31:]],
    ids=["empty", "truncated", "flipped bit"],
)
def test_corrupt_cache_entry_is_replaced(base_path, cache_directory, corrupt):
    get_answer(base_path / "1")
    corrupt_entries = {path: corrupt(path.read_bytes()) for path in (cache_directory / "graphs").iterdir()}
    for path, data in corrupt_entries.items():
        path.write_bytes(data)
    assert get_answer(base_path / "1") == (b"w1", 0.5)
    assert {path.read_bytes() == data for path, data in corrupt_entries.items()} == {False}


def test_unwritable_cache_is_ignored(base_path, cache_directory):
    cache_directory.touch()
    assert get_answer(base_path / "1") == (b"w1", 0.5)


def test_concurrent_first_calls_of_several_signatures(base_path):
    servable = Servable(base_path / "1")
    tensor_inputs = build_inputs(make_page(3, widest_index=1))
    requests = [("serve_examples", INPUTS), ("explain_examples", INPUTS), ("serving_default", tensor_inputs)]
    with ThreadPoolExecutor(6) as executor:
        answers = executor.map(lambda request: servable.run(*request)["answer"][0], 2 * requests)
        assert list(answers) == 6 * [b"w1"]


@pytest.mark.parametrize("gpus", [[], ["GPU:0"]], ids=["CPU only", "unplaced for a GPU"])
def test_signatures_share_tables_assets_and_functions_that_are_not_inlined(tmp_path, monkeypatch, gpus):
    (tmp_path / "words.txt").write_text("zero\none\ntwo\n")
    module = tf.Module()
    module.offset = tf.Variable(10, dtype=tf.int64)
    initializer = tf.lookup.TextFileInitializer(str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1)
    module.table = tf.lookup.StaticHashTable(initializer, -1)

    @tf.function(autograph=False, experimental_attributes={"_noinline": True})
    def look_up(words, factor):
        return module.table.lookup(words) * factor + module.offset

    def build_signature(factor):
        function = tf.function(lambda words: {"ids": look_up(words, tf.constant(factor, tf.int64))})
        return function.get_concrete_function(tf.TensorSpec([None], tf.string, "words"))

    tf.saved_model.save(module, tmp_path / "1", {"double": build_signature(2), "triple": build_signature(3)})
    (tmp_path / "words.txt").unlink()
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: gpus)
    servable, inputs = Servable(tmp_path / "1"), {"words": ["two", "other"]}
    np.testing.assert_equal(servable.run("double", inputs)["ids"], [14, 8])
    np.testing.assert_equal(servable.run("triple", inputs)["ids"], [16, 7])


def test_table_without_a_shared_name_is_initialized_by_a_v1_main_op(tmp_path):
    with tf.Graph().as_default(), tf.compat.v1.Session() as graph_session:
        words = tf.compat.v1.placeholder(tf.string, [None])
        table = tf.raw_ops.HashTableV2(key_dtype=tf.string, value_dtype=tf.int32)
        init_op = tf.raw_ops.LookupTableImportV2(table_handle=table, keys=["a"], values=[7])
        ids = tf.raw_ops.LookupTableFindV2(table_handle=table, keys=words, default_value=0)
        tf.compat.v1.saved_model.simple_save(
            graph_session, str(tmp_path / "1"), {"words": words}, {"ids": ids}, init_op
        )
    assert Servable(tmp_path / "1").run("serving_default", {"words": ["b", "a"]})["ids"].tolist() == [0, 7]
