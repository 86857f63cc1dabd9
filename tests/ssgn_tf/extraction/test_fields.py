import pytest

from ssgn_tf.extraction.fields import build_row
from ssgn_tf.pipeline import Prediction


@pytest.mark.parametrize(
    ("answer", "unread_region_count", "expected"), [("", 0, False), ("", 2, True), ("12.50", 2, False)]
)
def test_empty_value_on_a_page_with_unread_text_needs_review(answer, unread_region_count, expected):
    prediction = Prediction("what is the total?", answer, 0.99, unread_region_count=unread_region_count)
    assert build_row("a.png", {"total": prediction}, 0.9)["needs_review"] is expected
