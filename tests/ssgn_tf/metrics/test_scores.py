import pytest

from ssgn_tf.metrics.normalization import normalize_textvqa
from ssgn_tf.metrics.scores import compute_accuracy, compute_anls, compute_exact_match, score_answer


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("McDonald's", "mcdonald 's"),
        ("vitamin a", "vitamin"),
        ("A-1", "1"),
        ("None", "0"),
        ("coca-cola", "coca cola"),
        ("a-b - c", "ab c"),
        ("3.50 .5 5.", "3.50 .5 5"),
        ("www.abc.com", "wwwabccom"),
        ("5:00 $3 10% &", "5:00 $3 10% &"),
        ("hes im dont couldnt've somebody'd", "he's im don't couldn't've somebodyd"),
        ("." * 33, "."),
    ],
)
def test_normalization_matches_the_official_evaluator(text, expected):
    assert normalize_textvqa(text) == expected


@pytest.mark.parametrize(("match_count", "score"), [(0, 0), (1, 0.3), (2, 0.6), (3, 0.9), (4, 1), (10, 1)])
def test_ten_answers_give_soft_accuracy(match_count, score):
    assert compute_accuracy("Two", ["2"] * match_count + ["3"] * (10 - match_count)) == pytest.approx(score)


def test_only_an_empty_prediction_matches_an_empty_answer():
    assert [compute_accuracy(prediction, [""]) for prediction in ("", " ", "A", "-", "the")] == [
        1,
        1,
        0,
        0,
        0,
    ]


@pytest.mark.parametrize(("prediction", "expected"), [("", 0), ("the", 0), ("-", 0), ("a", 1), ("A", 1)])
def test_answer_that_normalizes_to_empty_requires_an_exact_match(prediction, expected):
    assert compute_accuracy(prediction, ["A"]) == expected


def test_ten_answers_that_normalize_to_empty_are_scored_as_by_the_official_evaluator():
    assert compute_accuracy("", ["a"] * 10) == 1


def test_composed_and_decomposed_accents_match():
    assert score_answer("caf\u00e9", ["cafe\u0301"]) == (1, 1, 1)


def test_any_match_scores_1_with_fewer_than_ten_answers():
    assert (compute_accuracy("The End", ["x", "end"]), compute_accuracy("y", ["x", "end"])) == (1, 0)


@pytest.mark.parametrize(
    ("text", "answers", "score"),
    [(" Shop", ["x", "stop"], 0.75), ("abxx", ["abcd"], 0.5), ("axx", ["abc"], 0), ("", [""], 1)],
)
def test_anls_matches_expected_values(text, answers, score):
    assert compute_anls(text, answers) == score


def test_exact_match_ignores_only_case_and_spacing():
    assert compute_exact_match(" New  YORK", ["new york"]) == 1
    assert (compute_accuracy("12,50", ["1250"]), compute_exact_match("12,50", ["1250"])) == (1, 0)


@pytest.mark.parametrize(
    ("prediction", "answers", "vqa", "textvqa"),
    [
        ("Two", ["2"] * 10, 0, 1),
        ("Two", ["2"] * 9 + ["3"], 1, 1),
        ("red blue", ["red,blue"] * 3 + ["no"] * 7, 0.9, 0),
        ("10002", ["1,000-2"] * 2 + ["no"] * 8, 0.6, 0),
    ],
)
def test_vqa_and_textvqa_use_different_normalization(prediction, answers, vqa, textvqa):
    assert (
        compute_accuracy(prediction, answers, "vqa"),
        compute_accuracy(prediction, answers),
    ) == pytest.approx((vqa, textvqa))
