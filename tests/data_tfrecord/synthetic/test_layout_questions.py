from dataclasses import replace

from data_tfrecord.synthetic.layout_questions import generate_layout_questions
from tests.factories import make_example

LAYOUT = make_example(
    [
        ("LINE", [60, 10, 100, 20]),
        ("42", [10, 25, 50, 35]),
        ("CITY", [10, 11, 50, 21]),
        ("STOP", [300, 200, 380, 240]),
        "boxless",
    ],
    [("bus", [0, 0, 150, 100]), ("sign", [290, 180, 390, 260]), ("dog", [0, 200, 50, 250])],
)


def test_questions_match_the_geometry_and_depend_only_on_the_seed():
    layouts = [replace(LAYOUT, image_id=str(index)) for index in range(100)]
    questions = list(generate_layout_questions(layouts, seed=0))
    assert {(example.question, *example.answers) for example in questions} == {
        ("what is written on the bus?", "CITY LINE 42"),
        ("what does the bus say?", "CITY LINE 42"),
        ("what is written on the sign?", "STOP"),
        ("what does the sign say?", "STOP"),
        ("what number is on the bus?", "42"),
        ("what is the number of the bus?", "42"),
        ("what is the largest word?", "STOP"),
        ("what is right of CITY?", "LINE"),
        ("what is left of LINE?", "CITY"),
        ("what is below CITY?", "42"),
        ("what is above 42?", "CITY"),
        ("what does the line with CITY say?", "CITY LINE"),
        ("what does the line with LINE say?", "CITY LINE"),
    }
    assert [example.question_id for example in questions] == list(range(1, 301))
    assert (
        questions
        == list(generate_layout_questions(layouts * 2, seed=0))
        != list(generate_layout_questions(layouts, seed=1))
    )
