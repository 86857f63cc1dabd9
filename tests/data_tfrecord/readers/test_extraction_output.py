import pytest

from data_tfrecord.storage.spreadsheet import write_spreadsheet
from tests.data_tfrecord.files import get_error_message, read_all, write_lines

HEADER = ["file", "code", "code_confidence", "page", "page_confidence", "needs_review", "error"]
VALUES = [
    "007",
    "=1+1",
    "-5.00",
    "+44 20",
    "12.50",
    "'90s",
    "'=x",
    "4006381333931",
    '["a"]',
    "Café, 1\n2",
    "_x000D_",
]


def write_output(path, rows):
    if path.suffix == ".jsonl":
        evidence = {"code_page": 1, "code_boxes": [[1, 2, 3, 4]]}
        return write_lines(path, *(dict(zip(HEADER, row, strict=True)) | evidence for row in rows))
    write_spreadsheet(path, HEADER, rows)
    return path


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".jsonl"])
def test_output_round_trips_as_labels(tmp_path, suffix):
    rows = [[f"../scans/{index}.jpg", value, 0.9, "", 0.8, False, ""] for index, value in enumerate(VALUES)]
    rows.append(["-blank.jpg", "", 0.9, "", 0.9, False, ""])
    rows.append(["failed.jpg", None, None, None, None, True, "corrupt image"])
    rows.append(["typed.jpg", "A1", None, None, None, True, "corrupt image"])
    examples = read_all(
        write_output(tmp_path / f"out{suffix}", rows), required_fields=["answers"], read_images=False
    )
    expected = [
        (tmp_path / row[0], name, (value,))
        for row in rows
        for name, value in (("code", row[1]), ("page", row[3]))
        if value is not None
    ]
    assert [(example.image.source, example.field_name, example.answers) for example in examples] == expected


def test_output_saved_by_a_spreadsheet_with_an_added_column_is_read(tmp_path):
    text = "file;total;total_confidence;needs_review;error;shop\r\na.jpg;12,50;0,91;FALSCH;;Café\r\n"
    (tmp_path / "out.csv").write_bytes(text.encode("cp1252"))
    examples = read_all(tmp_path / "out.csv", read_images=False)
    assert {example.field_name: example.answers for example in examples} == {
        "total": ("12,50",),
        "shop": ("Café",),
    }


def test_unfinished_added_column_raises_input_error(tmp_path):
    rows = [f"{index}.jpg,1.00,0.9,False,,{'0.20' if index < 2 else ''}" for index in range(8)]
    (tmp_path / "out.csv").write_text(
        "\n".join(["file,total,total_confidence,needs_review,error,tax", *rows])
    )
    assert "'tax' is blank in the last 6 labelled rows" in get_error_message(
        tmp_path / "out.csv", read_images=False
    )


def test_blank_added_column_is_not_a_field(tmp_path):
    (tmp_path / "out.csv").write_text(
        "file,total,total_confidence,needs_review,error,tax\na.jpg,1.00,0.9,False,,"
    )
    assert [example.field_name for example in read_all(tmp_path / "out.csv", read_images=False)] == ["total"]
