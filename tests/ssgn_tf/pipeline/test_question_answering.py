import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.text_pdf import build_text_pdf
from data_tfrecord.errors import InputError
from ssgn_tf.pipeline import Prediction, Word
from tests.data_tfrecord.files import draw_sign
from tests.ssgn_tf.pipeline.rule_model import ABSENT_CONFIDENCE, RuleModel

QUESTION = "what is the total?"
WORDS = [{"text": "Total", "box": [10, 20, 60, 40]}, {"text": "#12.50", "box": [70, 20, 130, 40]}]


@pytest.fixture
def pipeline():
    return RuleModel().create_pipeline()


def test_path_bytes_and_pil_image_give_the_same_prediction(pipeline, tmp_path):
    image, boxes = draw_sign("Total", "42")
    image.save(path := tmp_path / "sign.png")
    prediction = pipeline(image=str(path), question=QUESTION)
    assert (prediction.answer, prediction.page, prediction.word_count) == ("42", 1, 2)
    np.testing.assert_allclose(prediction.words[0].box, boxes[1], atol=20)
    for source in (path, path.read_bytes(), image):
        assert pipeline(source, QUESTION) == prediction
    assert pipeline(image.convert("CMYK"), QUESTION).answer == "42"


def test_list_of_questions_gives_a_list_in_order(pipeline):
    questions = ["what is the date?", QUESTION, "what is the tax?"]
    predictions = pipeline(build_text_pdf(["Total 12.50", "Date 1/2/2024"]), questions)
    assert [prediction.question for prediction in predictions] == questions
    assert [prediction.answer for prediction in predictions] == ["1/2/2024", "12.50", ""]


def test_words_contain_the_copied_part_or_for_a_released_export_the_whole_entry(pipeline):
    arguments = {"question": QUESTION, "ocr": WORDS, "width": 200, "height": 100}
    assert pipeline(**arguments).words == (Word("12.50", (70, 20, 130, 40), 1),)
    prediction = RuleModel(is_released_export=True).create_pipeline()(**arguments)
    assert (prediction.words[0].text, prediction.input_truncated) == ("#12.50", None)


def test_boxes_refer_to_the_rotated_input_image(pipeline):
    (page,) = pipeline.read_pages(ocr=WORDS, width=200, height=100)
    (prediction,) = pipeline.answer_pages([replace(page, rotation=90)], [QUESTION])
    # A clockwise rotation of a 200 x 100 page maps (x, y) to (100 - y, x).
    assert prediction.words[0].box == (60, 70, 80, 130)


def test_answer_on_any_page_takes_precedence_over_a_confident_empty_answer(pipeline):
    pdf = build_text_pdf(["Terms and conditions"], ["Total 1.00 maybe"], ["Total 2.00"], ["Thank you"])
    prediction = pipeline(pdf, QUESTION)
    assert (prediction.answer, prediction.page, prediction.words[0].page) == ("2.00", 3, 3)
    assert prediction.confidence < ABSENT_CONFIDENCE
    assert prediction.word_count == 10
    page_prediction = pipeline(pdf, QUESTION, page=2)
    assert (page_prediction.answer, page_prediction.page) == ("1.00", 2)
    absent_prediction = pipeline(pdf, "what is the tax?")
    assert (absent_prediction.answer, absent_prediction.page, absent_prediction.words) == ("", None, ())


def test_error_or_input_cap_on_another_page_is_reported(pipeline):
    prediction = pipeline(build_text_pdf(["Total 2.00"], ["please reject this"]), QUESTION)
    assert (prediction.answer, prediction.error) == ("", "page 2: too many word pieces")
    prediction = pipeline(build_text_pdf(["Total 2.00"], ["input is capped"]), QUESTION)
    assert (prediction.answer, prediction.input_truncated) == ("2.00", True)


def test_confidence_is_low_only_if_most_of_a_page_is_unread(pipeline):
    (page,) = pipeline.read_pages(ocr=["Total", "450", *["word"] * 10])
    (partly_unread,) = pipeline.answer_pages([replace(page, unread_region_count=1)], [QUESTION])
    assert (partly_unread.confidence, partly_unread.unread_region_count) == (0.95, 1)
    pages = [page, replace(page, page=2, unread_region_count=10)]
    answered_prediction, absent_prediction = pipeline.answer_pages(pages, [QUESTION, "what is the tax?"])
    assert (answered_prediction.page, answered_prediction.confidence) == (1, 0.95)
    assert absent_prediction.confidence < 0.5
    (mostly_unread,) = pipeline.answer_examples(pipeline.build_examples(pages[1:], QUESTION))
    assert mostly_unread.confidence < 0.5


def test_concurrent_calls_return_their_own_answers(pipeline):
    totals = [f"{index}.25" for index in range(12)]
    with ThreadPoolExecutor(4) as executor:
        predictions = executor.map(
            lambda total: pipeline(build_text_pdf([f"Total {total}"]), QUESTION), totals
        )
    assert [prediction.answer for prediction in predictions] == totals


def test_prediction_round_trips_through_json(pipeline):
    prediction = pipeline(question=QUESTION, ocr=WORDS, width=200, height=100)
    assert Prediction.from_dict(json.loads(json.dumps(prediction.to_dict()))) == prediction


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image": "missing.jpg"}, r"^missing\.jpg: no such image file"),
        ({"image": b"text", "name": "upload.jpg"}, r"^upload\.jpg: not an image"),
        ({"image": np.zeros((2, 2))}, "Received: ndarray"),
        ({}, "`image` or `ocr` is required"),
        ({"ocr": WORDS}, "width"),
        ({"image": build_text_pdf(["Total 1"]), "page": 2}, "has only 1 page"),
        ({"image": build_text_pdf(["Total 1"], ["Total 2"]), "page": 3}, "has 2 pages"),
        ({"ocr": ["a"], "question": " "}, "'question' is missing"),
        ({"ocr": ["a"], "question": []}, "'question' is missing"),
    ],
)
def test_invalid_input_raises_input_error(pipeline, arguments, message):
    with pytest.raises(InputError, match=message):
        pipeline(**{"question": QUESTION} | arguments)


def test_model_with_fasttext_features_requires_the_vector_file():
    with pytest.raises(InputError, match="--fasttext"):
        RuleModel(extra_inputs=["ocr_fasttext"]).create_pipeline()(question=QUESTION, ocr=["a"])
