import csv
import json

import pytest

from tests.data_tfrecord.files import get_error_message, read_all

EXPECTED_ROWS = [(1, "a.jpg", "what, then?", ("12,50",)), (2, "b.jpg", "which code?", ("007",))]
HALF_LABELLED_TABLE = "ocr,question,answer,answer 2\n[],total?,,\n[],date?,,today\n[],tax?\n"


def write_table(directory, text, name="a.csv", encoding="utf-8"):
    (directory / name).write_bytes(text.encode(encoding))
    return directory / name


def read_answers(path, **options):
    return [example.answers for example in read_all(path, read_images=False, **options)]


def read_labels(path, **options):
    examples = read_all(path, required_fields=["answers"], read_images=False, **options)
    return {(example.image_id, example.field_name): example.answers for example in examples}


@pytest.mark.parametrize(
    "text",
    [
        'image,question,answer\na.jpg,"what, then?","12,50"\nb.jpg,which code?,007\n',
        "\ufeffImage;Question;Answer\r\na.jpg;what, then?;12,50\r\nb.jpg;which code?;007",
        "image\tquestion\tanswer\ra.jpg\twhat, then?\t12,50\rb.jpg\twhich code?\t007\r",
        "Question;;\n\nimage;question;answer\n;;\na.jpg;what, then?;12,50\n\nb.jpg;which code?;007\n",
        ',ANSWER ,x,question, image,\n0, "12,50", x, "what, then?", a.jpg,\n1,007,,which\xa0code?,b.jpg,\n',
        "image;question;answers\na.jpg;what, then?;['12,50']\nimage;question;answers\nb.jpg;which code?;007",
        "\ufeffimage;question;answer\na.jpg;what, then?;12,50\n"
        "\ufeffimage;question;answer\nb.jpg;which code?;007",
        "file;question;answer;needs_review\na.jpg;what, then?;12,50;no\nb.jpg;which code?;007;no",
    ],
    ids=["commas", "semicolons", "tabs", "title", "padded", "concatenated", "two-marks", "file-column"],
)
def test_dialects_produce_the_same_examples(tmp_path, text):
    examples = read_all(write_table(tmp_path, text), read_images=False)
    rows = [
        (example.question_id, example.image_id, example.question, example.answers) for example in examples
    ]
    assert rows == EXPECTED_ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.txt", "\t")])
def test_excel_encodings_are_decoded(tmp_path, encoding, name, delimiter):
    text = "image,question,answer\r\na.jpg,shop?,Café €5\r\n".replace(",", delimiter)
    assert read_answers(write_table(tmp_path, text, name, encoding)) == [("Café €5",)]


def test_utf8_that_is_not_prose_is_not_decoded_as_windows_1252(tmp_path):
    answer = "¿¿¿ é§¶é¤¤ ñ±±ÿ " * 20 + "¿"
    assert read_answers(write_table(tmp_path, f"image,question,answer\na.jpg,q,{answer}\n")) == [(answer,)]


def test_other_code_page_raises_input_error(tmp_path):
    path = write_table(tmp_path, "image,question,answer\na.jpg,какой магазин?,Пятёрочка\n", encoding="cp1251")
    assert "save the file as UTF-8" in get_error_message(path)


def test_all_answer_columns_are_read(tmp_path):
    path = write_table(tmp_path, "question_id,image,question,answer,answer,Answer 3\n07,a.jpg,q,x,,z\n")
    (example,) = read_all(path, read_images=False)
    assert (example.question_id, example.answers) == ("07", ("x", "z"))


@pytest.mark.parametrize(
    ("column", "cell", "expected"),
    [
        ("answers", "['dakota' 'dakota digital']", ("dakota", "dakota digital")),
        ("answers", "['a'\n \"it's\"]", ("a", "it's")),
        ("answers", r'["12\/05", null]', ("12/05",)),
        ("answer", "['dakota', 'dakota digital']", ("dakota", "dakota digital")),
        ("answer", "[1]", ("[1]",)),
        ("answer", "1 Main St,\nSpringfield, IL", ("1 Main St,\nSpringfield, IL",)),
    ],
)
def test_answer_cell_is_parsed_as_list_or_text(tmp_path, column, cell, expected):
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["image", "question", column], ["a.jpg", "q", cell]])
    assert read_answers(tmp_path / "a.csv") == [expected]


def test_cell_with_3000_words_is_read(tmp_path):
    words = [{"text": f"word{index}", "box": [100.25, index, 200.25, index + 1]} for index in range(3000)]
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [["question", "width", "height", "ocr"], ["q", 300, 3000, json.dumps(words)]]
        )
    (example,) = read_all(tmp_path / "a.csv")
    assert (len(example.ocr), example.ocr.texts[-1]) == (3000, "word2999")


def test_inch_marks_in_tab_separated_text_are_literal(tmp_path):
    text = 'image\tquestion\tanswer\na.jpg\tsize?\t"12 inch\nb.jpg\tsize?\t15"\nc.jpg\tsize?\t"9"" x 2"\n'
    assert read_answers(write_table(tmp_path, text, "a.tsv")) == [('"12 inch',), ('15"',), ('9" x 2',)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,question,answer\n\na.jpg,what, then?,12\n", "a.csv:3: more cells"),
        ('image,question,answer\na.jpg,"what,12\nb.jpg,q,a\n', "a.csv:2: invalid CSV"),
        ('image,question,answer\na.jpg,q,"12 inch\nb.jpg,q,15"\n', "a.csv:2: invalid CSV"),
        ("image,question,answer\n,q,a\n", "a.csv:2: 'image' is missing"),
        ("image,questoin,answer\na.jpg,q,a\n", "a.csv:1: unknown key 'questoin'"),
        ("image,question,question\na.jpg,q,a\n", "a.csv:1: the column 'question' is duplicated"),
        ("scan,question,answer\na.jpg,q,a\n", "a.csv:1: the column 'image' is missing"),
        ("image,question,label\na.jpg,q,a\n", "a.csv:2: unknown key 'label' contains labels"),
        ("image,query,reply\na.jpg,total?,5\n", "a.csv:1: the column 'query' contains questions"),
        ("image,total,Total\na.jpg,1,2\n", "a.csv:1: the column 'total' is duplicated"),
        ("image,total,\na.jpg,1,2\n", "a.csv:1: column 3 has values and no title"),
        ("image,product,width\na.jpg,shelf,80\n", "a.csv:1: the column 'width' is ambiguous"),
        ("a.jpg,q,a\n", "no header row"),
    ],
)
def test_ambiguous_table_error_includes_line_number(tmp_path, text, message):
    assert message in get_error_message(write_table(tmp_path, text), required_fields=["layout"])


def test_row_without_question_and_answer_is_a_layout(tmp_path):
    assert read_answers(write_table(tmp_path, "ocr,question,answer\n[],,\n[],total?,5\n")) == [(), ("5",)]


@pytest.mark.parametrize("required_fields", [[], ["answers"]])
def test_half_labelled_table_error_names_the_option(tmp_path, required_fields):
    message = get_error_message(write_table(tmp_path, HALF_LABELLED_TABLE), required_fields=required_fields)
    assert "a.csv:2: the answer is blank in 2 of 3 rows; pass `--blank-cells" in message


@pytest.mark.parametrize(
    ("required_fields", "blank_cells", "expected"),
    [
        (["answers"], "absent", [("",), ("today",), ("",)]),
        (["answers"], "unlabelled", [("today",)]),
        (["question"], None, [(), ("today",), ()]),
    ],
)
def test_blank_cells_option_sets_the_meaning_of_blank_answers(
    tmp_path, required_fields, blank_cells, expected
):
    path = write_table(tmp_path, HALF_LABELLED_TABLE)
    assert read_answers(path, required_fields=required_fields, blank_cells=blank_cells) == expected


def test_table_of_only_blank_answers_cannot_be_trained_on(tmp_path):
    path = write_table(tmp_path, "ocr,question,answer\n[],total?,\n[],date?,\n")
    assert "a.csv: every answer is empty" in get_error_message(
        path, required_fields=["answers"], blank_cells="absent"
    )


def test_field_table_skips_blank_rows_and_columns(tmp_path):
    path = write_table(
        tmp_path, ",image,Weight,total,notes\n0,a.jpg,2 kg,12.50,\n1,b.jpg,,,\n2,c.jpg,,007,\n"
    )
    filled = {("a.jpg", "Weight"): ("2 kg",), ("a.jpg", "total"): ("12.50",), ("c.jpg", "total"): ("007",)}
    assert read_labels(path) == filled | {("c.jpg", "Weight"): ("",)}
    assert read_labels(path, blank_cells="unlabelled") == filled


def test_unfinished_field_column_requires_blank_cells_option(tmp_path):
    rows = "".join(f"{index}.jpg,shop,{'5' * (index < 4)}\n" for index in range(7))
    path = write_table(tmp_path, f"image,company,total\n{rows}")
    assert "a.csv:6: the column 'total' is blank in the last 3" in get_error_message(path)
    assert read_labels(path, blank_cells="absent")["6.jpg", "total"] == ("",)
