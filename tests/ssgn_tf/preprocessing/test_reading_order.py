import numpy as np
import pytest
import tensorflow as tf

from data_tfrecord.batch import parse_batch
from ssgn_tf.preprocessing.node_selection import select_ocr_nodes
from tests.factories import make_example, serialize_examples

CHARACTER_WIDTH, TEXT_HEIGHT = 10, 20
RECEIPT = [
    (text, x, 200 + 30 * index)
    for index, row in enumerate(["Bread 2.10", "Cheese 6.45", "Tax 1.57", "Total 21.17", "Cash 30.00"])
    for text, x in zip(row.split(), (200, 630), strict=True)
]
LAYOUTS = {
    "receipt": RECEIPT,
    "wrapped cell": [
        *(("Description", 200, 200), ("Amount", 640, 200)),
        *(("Annual service of the", 200, 240), ("Rooftop cooling unit", 200, 264), ("180.00", 640, 240)),
        *(("Filter", 200, 310), ("24.00", 640, 310)),
    ],
    "items with long names": [
        *(("Grilled chicken sandwich", 200, 200), ("7.50", 640, 200)),
        *(("Freshly squeezed juice", 200, 226), ("3.20", 640, 226)),
        ("Thank you for your visit", 200, 252),
    ],
    "labels with long values": [
        *(("Name", 200, 200), ("Harbour Cinema Company", 400, 200)),
        *(("Address", 200, 226), ("Twelve North Garden Road", 400, 226)),
    ],
    "heading with a wide space": [
        *(("North", 200, 200), ("Garden Hardware Store", 290, 200)),
        ("Trading and Supply Company Limited", 200, 226),
    ],
    "two columns": [
        *(("The first column starts here", 200, 200), ("and runs on over several", 200, 226)),
        *(("lines of ordinary text", 200, 252), ("to its end.", 200, 278)),
        *(("The second column is read", 540, 200), ("only after the first one", 540, 226)),
        *(("has been read in full", 540, 252), ("at last.", 540, 278)),
    ],
}


@tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
def select_nodes(serialized):
    return select_ocr_nodes(parse_batch(serialized, {}), None, split_lines=True, reading_order=True)


def read_pages(*pages):
    nodes = select_nodes(serialize_examples(make_example(page, width=1000, height=1000) for page in pages))
    return nodes, [b" ".join(row).decode().strip() for row in nodes.text.numpy()]


def render_entries(lines, *, split_words, degrees=0):
    """Compute the entries that an OCR engine returns for `(text, x, y)` lines on a skewed page."""
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    entries = []
    for line, left, top in lines:
        for text in line.split() if split_words else [line]:
            right = left + CHARACTER_WIDTH * len(text)
            corners = np.array([(x, y) for x in (left, right) for y in (top, top + TEXT_HEIGHT)])
            corners = corners @ [[cosine, sine], [-sine, cosine]]
            entries.append((text, [*corners.min(0).tolist(), *corners.max(0).tolist()]))
            left = right + CHARACTER_WIDTH
    return entries


@pytest.mark.parametrize("split_words", [True, False])
@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_is_read_in_order_at_any_skew_and_from_any_input_order(name, split_words):
    rng = np.random.default_rng(0)
    pages = [
        render_entries(LAYOUTS[name], split_words=split_words, degrees=angle) for angle in (0, 2, -4, 4, 7)
    ]
    shuffled_pages = [[page[index] for index in rng.permutation(len(page))] for page in pages]
    assert read_pages(*shuffled_pages)[1] == [" ".join(text for text, _, _ in LAYOUTS[name])] * len(pages)


def test_entries_with_equal_boxes_are_ordered_by_their_text():
    page = [(text, [10, 10, 50, 30]) for text in "abcd"]
    first, second = read_pages(page, page[::-1])[1]
    assert first == second


def test_adjacent_rows_share_an_order_only_if_they_have_the_same_boxes():
    left, right = [10, 10, 50, 30], [60, 10, 100, 30]
    page, mirrored_page = [("a", left), ("b", right)], [("a", right), ("b", left)]
    texts = read_pages(page, page, mirrored_page, mirrored_page, page)[1]
    assert texts == ["a b", "a b", "b a", "b a", "a b"]


def test_source_indexes_the_input_and_entries_without_boxes_keep_their_order():
    nodes, texts = read_pages(["z", ("c d", [10, 50, 40, 70]), "y", ("a", [10, 10, 20, 30])], ["b", "a"], [])
    assert texts == ["a c d z y", "b a", ""]
    assert nodes.source.numpy().tolist() == [[3, 1, 1, 0, 2], [0, 1, -1, -1, -1], [-1] * 5]


def test_right_to_left_words_are_read_from_the_right():
    page = [("גד", [10, 10, 30, 30]), ("אב", [40, 10, 60, 30]), ("הו", [40, 40, 60, 60])]
    assert read_pages(page)[1] == ["אב גד הו"]


def test_paragraph_gets_boxes_on_several_lines():
    with_breaks = [("ab cd\nef", [100, 100, 150, 140])]
    without_breaks = [(" ".join(["word"] * 12), [100, 100, 290, 160])]
    boxes = read_pages(with_breaks, without_breaks)[0].boxes.numpy()
    np.testing.assert_allclose(
        boxes[0, :3], [[100, 100, 120, 120], [130, 100, 150, 120], [100, 120, 120, 140]], atol=1e-3
    )
    expected = [[x, y, x + 40, y + 20] for y in (100, 120, 140) for x in (100, 150, 200, 250)]
    np.testing.assert_allclose(boxes[1], expected, atol=1e-3)
