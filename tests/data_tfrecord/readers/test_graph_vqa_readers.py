import json
import sys

import pytest

from data_tfrecord.dependency_parse import PARSE_FEATURE
from data_tfrecord.errors import InputError
from data_tfrecord.extractors import dependency_parser
from data_tfrecord.readers import AuxiliaryPaths, read_examples
from data_tfrecord.records import write_records
from ssgn_tf.metrics.evaluation import build_score_report, score_prediction
from tests.factories import SHARED, needs_shared, write_jsonl

REQUIRED_FIELDS = ["question", "answers", "layout"]
CONLLU = """# text = Is it red?
1\tIs\t_\t_\t_\t_\t3\tcop\t_\t_
2\tit\t_\t_\t_\t_\t3\tnsubj\t_\t_
3\tred\t_\t_\t_\t_\t0\troot\t_\t_
4\t?\t_\t_\t_\t_\t3\tpunct\t_\t_
"""


def test_nlvr_row_matches_expected_objects(tmp_path):
    shape = {"x_loc": 10, "y_loc": 80, "size": 20, "type": "circle", "color": "#0099ff"}
    row = {
        "sentence": "There is a circle.",
        "label": "true",
        "identifier": "7-2",
        "structured_rep": [[], [shape], []],
    }
    (example,) = read_examples([write_jsonl(tmp_path / "dev.json", [row])], REQUIRED_FIELDS)
    assert (example.answers, example.group_id, example.objects.texts) == (
        ("true",),
        "7",
        ("box", "box", "medium blue circle", "box"),
    )
    assert example.objects.boxes[1:3].tolist() == [[150, 0, 250, 100], [160, 80, 180, 100]]


@needs_shared
def test_nlvr_majority_baseline_matches_published_accuracy():
    report = build_score_report(
        [
            score_prediction("true", example)
            for example in read_examples([SHARED / "nlvr" / "test.json"], REQUIRED_FIELDS)
        ]
    )
    assert (round(report["accuracy"], 1), report["examples"]) == (56.2, 990)


@needs_shared
@pytest.mark.parametrize(("year", "pair_count"), [(2015, 0), (2017, 47)])
def test_official_annotations_have_answers_types_and_pairs(year, pair_count):
    path = SHARED / "formats" / "abstract-scenes" / f"abstract_v002_val{year}_annotations.json"
    examples, entries = list(read_examples([path], ["answers"])), json.loads(path.read_bytes())["annotations"]
    assert [(example.question_id, example.answer_type, len(example.answers)) for example in examples] == [
        (entry["question_id"], entry["answer_type"], 10) for entry in entries
    ]
    assert len({example.group_id for example in examples} - {""}) == pair_count


def test_abstract_scenes_question_is_joined_with_annotation_and_scene(tmp_path):
    instance = {"present": True, "x": 300, "y": 200, "z": 1, "flip": 0}
    baby = instance | {
        "type": "human",
        "name": "Doll19",
        "expressionID": 2,
        "deformable": True,
        "globalScale": 0.5,
    }
    baby["partIdxList"] = {
        name: index
        for index, name in enumerate(["Torso", "Head", "LeftHand", "RightHand", "LeftLeg", "RightLeg"])
    }
    baby |= {"deformableX": [100, 100, 60, 140, 80, 120], "deformableY": [50, 10, 50, 50, 90, 90]}
    cats = [
        instance | {"type": "animal", "name": "Cat", "poseID": 3, "present": is_present}
        for is_present in (True, False)
    ]
    (tmp_path / "scene_json_abstract_v002_val2015").mkdir()
    files = {
        "scene_json_abstract_v002_val2015/abstract_v002_val2015_000000000005.json": {
            "scene": {"availableObject": [{"instance": [baby]}, {"instance": cats}]}
        },
        "MultipleChoice_abstract_v002_val2015_questions.json": {
            "questions": [
                {"question_id": 50, "image_id": 5, "question": "How many?", "multiple_choices": ["1", "no"]}
            ]
        },
        "abstract_v002_val2015_annotations.json": {
            "annotations": [
                {"question_id": 50, "image_id": 5, "answer_type": "number", "answers": [{"answer": "1"}] * 10}
            ]
        },
    }
    for name, document in files.items():
        (tmp_path / name).write_text(json.dumps(document | {"data_subtype": "val2015"}))
    (example,) = read_examples(
        [tmp_path / "MultipleChoice_abstract_v002_val2015_questions.json"], REQUIRED_FIELDS
    )
    assert (example.candidates, example.answers[0], example.answer_type) == (("1", "no"), "1", "number")
    assert example.objects.texts == ("human expression:2 flip:0 Doll19", "animal pose:3 flip:0 Cat")
    assert example.objects.features["pose"][0] == pytest.approx(
        [-0.2, 0, 0.2, 0, -0.1, 0.2, 0.1, 0.2, 0, -0.2]
    )
    assert list(write_records([example], tmp_path / "records").examples()) == [example]


def test_conllu_parse_is_matched_by_text_and_missing_parse_raises_error(tmp_path):
    (tmp_path / "q.conllu").write_text(CONLLU)
    data = write_jsonl(tmp_path / "q.jsonl", [{"question": "is it red ?"}, {"question": "why?"}])
    examples = read_examples(
        [data], ["question"], auxiliary_paths=AuxiliaryPaths(conllu=tmp_path / "q.conllu")
    )
    parse = next(examples).parse
    assert (parse.words, parse.heads, parse.relations) == (
        ("Is", "it", "red"),
        (3, 3, 0),
        ("cop", "nsubj", "root"),
    )
    with pytest.raises(InputError, match=r"q\.jsonl:2: .*no sentence with the text 'why\?'"):
        next(examples)


def test_spacy_parses_a_question(tmp_path):
    pytest.importorskip(dependency_parser.MODEL)
    (example,) = read_examples(
        [write_jsonl(tmp_path / "q.jsonl", [{"question": "There is a blue circle."}])],
        ["question"],
        [PARSE_FEATURE],
    )
    assert (example.parse.heads, example.parse.relations[3]) == ((2, 0, 5, 5, 2), "amod")


@pytest.mark.parametrize(
    ("missing_dependency", "message"), [("model", "make parser"), ("spacy", r"\[graph-vqa\]")]
)
def test_missing_parser_error_includes_install_command(missing_dependency, message, tmp_path, monkeypatch):
    dependency_parser._load_pipeline.cache_clear()
    monkeypatch.setattr(dependency_parser, "MODEL", "absent_model")
    if missing_dependency == "spacy":
        monkeypatch.setitem(sys.modules, "spacy", None)
    with pytest.raises(InputError, match=message):
        list(
            read_examples(
                [write_jsonl(tmp_path / "q.jsonl", [{"question": "why not?"}])], ["question"], [PARSE_FEATURE]
            )
        )
