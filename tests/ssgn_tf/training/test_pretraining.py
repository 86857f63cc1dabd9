import numpy as np
import pytest

from data_tfrecord.errors import InputError
from data_tfrecord.fields import from_mapping
from data_tfrecord.records import write_records
from data_tfrecord.synthetic.scenes import scenes
from ssgn_tf.config_files import load_config
from ssgn_tf.runs import load_run
from ssgn_tf.tasks import SSGN
from ssgn_tf.training.pretraining import pretrain
from tests.factories import TINY_OVERRIDES, make_example, write_jsonl

OVERRIDES = [
    *TINY_OVERRIDES,
    "network={encoder_layers: 0, decoder_layers: 1}",
    "graph.stages=[]",
    "text.page_layers=0",
    "train={validations: 1, init_from: null}",
]


def test_two_records_directories_of_layouts_give_a_transferable_run(tmp_path):
    rows = [{key: row[key] for key in ("width", "height", "ocr", "objects")} for row in scenes(10, 0)]
    config = load_config("extract", OVERRIDES, steps=2)
    paths = [tmp_path / "first", tmp_path / "second"]
    for path, part in zip(paths, (rows[:5], rows[5:]), strict=True):
        write_records((from_mapping(row, default_id=index) for index, row in enumerate(part)), path)
    manifest = pretrain(config, paths, tmp_path / "run")
    assert manifest.finished
    assert manifest.training_examples > len(rows)
    assert manifest.unproducible_percent == 0
    source = load_run(tmp_path / "run")
    model = SSGN.for_data(config, lambda: [make_example(answers=["acme"])] * 9, source)
    assert model.vocabulary.answer_words == ()
    np.testing.assert_array_equal(model.network.text.positions, source.network.text.positions)


def test_words_without_boxes_raise_input_error(tmp_path):
    path = write_jsonl(tmp_path / "words.jsonl", [{"ocr": ["no", "boxes"]}])
    with pytest.raises(InputError, match="no layout has two words with boxes"):
        pretrain(load_config("small"), [path], tmp_path / "run")
    assert not (tmp_path / "run").exists()
