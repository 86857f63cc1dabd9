import random

import numpy as np
import pytest
import tensorflow as tf

from data_tfrecord.batch import parse_batch
from ssgn_tf.config_files import load_config
from ssgn_tf.models.ssgn.page_parts import iter_page_parts
from ssgn_tf.models.ssgn.preprocessor import select_tokens
from ssgn_tf.models.ssgn.text.answer_vocabulary import build_answer_vocabulary
from ssgn_tf.models.ssgn.text.detokenizer import detokenize
from ssgn_tf.models.ssgn.text.matching import AnswerMatcher
from ssgn_tf.models.ssgn.text.span_targets import sample_span_targets
from ssgn_tf.models.ssgn.vocabulary import SPECIAL_WORDS
from tests.factories import make_example, serialize_examples

CONFIG = load_config("small", ["inputs={word_parts: true, reading_order: true}"])
MATCHER = AnswerMatcher([], split_possessive=False, lenient=True, word_parts=True)


def join_parts(parts, separator=""):
    return "".join(
        ("" if index == 0 else separator if is_joined else " ") + text
        for index, (text, is_joined) in enumerate(parts)
    )


def select_nodes(examples):
    batch = parse_batch(serialize_examples(examples), {})
    return batch, select_tokens(batch, CONFIG)


def decode_targets(examples):
    """Return the answer that a model gives if it follows each example's training target exactly."""
    batch, nodes = select_nodes(examples)
    inputs, _, _ = sample_span_targets(
        MATCHER, batch["answers"], batch["answer_count"], nodes.text, 64, tf.constant([0, 1])
    )
    answers = detokenize(inputs[:, 1:], SPECIAL_WORDS, nodes.text, nodes.is_joined)
    return [answer.decode() for answer in answers.numpy()]


def test_words_are_split_only_where_a_value_may_start_or_end():
    expected = [
        "Total:|12.50 No:|A1047 Date:|14/03/2024 RM|9.00 $|5 12.50|EUR :|7 #|1719",
        "14/03/2024|12:30 14/03/24|9:30 2024-03-14|T|12:30:59 27,|JALAN BHD|(1234-A) No.|53",
        "合|计|：|５８．００|元 ラ|ー|メ|ン Ｔｏｔａｌ：|５",
        "1,250.00 12,50 -5.00 12:30 A1047 INV-2024-001 BHD, Ltd. item(s) it's https://a.com/b 5% x2",
    ]
    examples = [make_example([line.replace("|", "")]) for line in expected]
    assert [join_parts(parts, "|") for parts in iter_page_parts(CONFIG, examples)] == expected


@pytest.mark.parametrize(
    ("page", "label", "expected"),
    [
        (["Tea RM9.00"], "9.00", "9.00"),
        (["Tea RM9.00"], "rm 9.00", "RM9.00"),
        (["合计：５８．００元"], "58.00元", "５８．００元"),
        (["门店", "城东", "店"], "城东店", "城东店"),
        (["门店 城东店"], "门店城东店", "门店 城东店"),
        (["ABC SDN BHD, LOT 5"], "abc sdn bhd", "ABC SDN BHD"),
    ],
)
def test_answer_has_the_characters_and_spacing_of_the_page(page, label, expected):
    assert decode_targets([make_example(page, answers=[label])]) == [expected]


def test_any_run_of_consecutive_parts_is_a_training_target():
    rng = random.Random(0)
    fragments = [*"::,,.#$()-/ 元a1;´", "RM", "No", "12.50", "14/03/2024", "14/03/24", "12:30", "2024", "５"]
    pages = ["x" + "".join(rng.choices(fragments, k=8)) for _ in range(1000)]
    labels = []
    for parts in iter_page_parts(CONFIG, [make_example([page]) for page in pages]):
        start = rng.randrange(len(parts))
        labels.append(join_parts(parts[start : rng.randint(start + 1, len(parts))]))
    answers = decode_targets(
        [make_example([page], answers=[label]) for page, label in zip(pages, labels, strict=True)]
    )

    def normalize_text(text):
        return text.rstrip(",;").replace("５", "5").replace(" ", "")

    mismatches = [
        row
        for row in zip(pages, labels, answers, strict=True)
        if normalize_text(row[1]) != normalize_text(row[2])
    ]
    assert mismatches == []


def test_part_gets_its_fraction_of_the_box_and_a_cjk_character_is_twice_as_wide():
    nodes = select_nodes([make_example([("RM9.00元", [100, 10, 180, 30])])])[1]
    np.testing.assert_allclose(nodes.boxes[0], [[100, 10, 120, 30], [120, 10, 160, 30], [160, 10, 180, 30]])


def test_vocabulary_and_step_limit_count_parts():
    examples = [make_example(["Total:12.50"], answers=["12.50"]), make_example(answers=["是" * 20])]
    assert build_answer_vocabulary(
        examples, CONFIG.answers.model_copy(update={"min_count": 1}), word_parts=True
    ) == (("是",), 21)
