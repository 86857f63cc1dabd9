import shutil

import numpy as np
import pytest

from data_tfrecord.example import Example, Regions
from data_tfrecord.extractors.image_features import ImageFeatureExtractor
from data_tfrecord.readers import FeatureExtractor, build_raw_example, read_examples
from data_tfrecord.records import write_records
from tests.data_tfrecord import files
from tests.data_tfrecord.files import draw_sign, get_error_message, read_all, write_json, write_lines

PAGE_WORDS = [
    {"Invoice": [1, 1, 50, 9], "112.505": [1, 20, 50, 29]},
    {"Total": [1, 1, 50, 9], "12.50": [1, 20, 50, 29]},
]


@pytest.fixture
def two_page_ocr_name(tmp_path):
    (tmp_path / "pages.tsv").write_text(files.make_tesseract_tsv(*PAGE_WORDS))
    return "pages.tsv"


def test_document_yields_one_example_per_field(tmp_path):
    fields = {"invoice_number": "007", "total": ["5", "5.00"], "tax": " ", "date": None}
    path = write_lines(tmp_path / "a.jsonl", {"ocr": ["007"], "fields": fields, "items": [{"name": "tea"}]})
    examples = read_all(path, required_fields=["question", "answers"])
    assert [(example.question_id, example.question, example.answers) for example in examples] == [
        ("1/invoice_number", "what is the invoice number?", ("007",)),
        ("1/total", "what is the total?", ("5", "5.00")),
        ("1/tax", "what is the tax?", ("",)),
    ]
    assert [example.field_name for example in read_all(path, required_fields=["question"])] == list(fields)
    assert read_all(path, path)[-1].question_id == "2/date"


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"fields": {"total": 12.5}}, "field 'total': expected text in quotes"),
        ({"fields": ["total"]}, "fields: expected an object"),
        ({"fields": {" ": "a"}}, "expected a field name"),
        ({"fields": {"total": "1"}, "question": "q"}, "'fields' or 'question', not both"),
        ({"fields": {"total": "a " * 129}}, "field 'total': 129 words in one answer"),
    ],
)
def test_invalid_document_raises_input_error(tmp_path, row, cause):
    assert cause in get_error_message(write_lines(tmp_path / "a.jsonl", {"ocr": []} | row))


def test_image_is_read_once_per_document_and_never_for_an_unlabelled_row(tmp_path, monkeypatch):
    draw_sign("OPEN")[0].save(tmp_path / "SIGN.PNG")
    (tmp_path / "a.csv").write_text("image,status,name\nsign.png,OPEN,Shop\nmissing.png,,\n")
    images, extract = [], ImageFeatureExtractor.extract

    def record_extraction(self, example, **options):
        images.append(example.image.source)
        return extract(self, example, **options)

    monkeypatch.setattr(ImageFeatureExtractor, "extract", record_extraction)
    examples = read_all(tmp_path / "a.csv", required_fields=["answers"], features=())
    assert [(example.field_name, example.ocr.texts) for example in examples] == [
        ("status", ("OPEN",)),
        ("name", ("OPEN",)),
    ]
    assert images == [tmp_path / "SIGN.PNG"]


def test_unlabelled_example_in_records_is_never_skipped(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", {"ocr": [], "fields": {"total": "5", "date": None}})
    write_records(read_examples(path), tmp_path / "records")
    message = get_error_message(tmp_path / "records", required_fields=["answers"], blank_cells="unlabelled")
    assert "record 2: 'answers' is missing" in message


def test_ocr_file_is_read_by_default(tmp_path, two_page_ocr_name):
    path = write_lines(tmp_path / "a.jsonl", {"question": "total?", "ocr": two_page_ocr_name, "page": 2})
    (example,) = read_examples([path])
    assert (example.ocr.texts, example.page, example.image_id) == (("Total", "12.50"), 2, "pages.tsv#2")


def test_ocr_file_finds_image_with_upper_case_suffix(tmp_path):
    draw_sign(size=(files.WIDTH, files.HEIGHT))[0].save(tmp_path / "T.JPG")
    (example,) = read_all(write_json(tmp_path / "T.json", files.make_textract_response()))
    assert files.get_words(example) == files.WORDS


def test_invalid_rows_are_reported_in_order_with_their_ids(tmp_path):
    (tmp_path / "corrupt.jpg").write_bytes(b"\xff\xd8\xff")
    path = write_lines(
        tmp_path / "a.jsonl",
        {"question": "q", "ocr": []},
        {"question_id": "x", "question": "total?", "image": "corrupt.jpg"},
        {"image": "corrupt.jpg", "fields": {"date": None, "tax": None}},
        {"question_id": 40, "question": "q", "ocr": 5},
        "not an object",
        {"question": "q", "ocr": []},
    )
    results = []
    for example in read_examples(path, ["question"], (), on_invalid=results.append):
        results.append(example)
    assert [result.question_id for result in results] == [1, "x", "3/date", "3/tax", 40, 5, 6]
    assert [isinstance(result, Exception) for result in results] == [False, *[True] * 5, False]
    assert results[1].question == "total?"
    assert str(results[1]).startswith(f"{path}:2: {tmp_path / 'corrupt.jpg'}: ")


def test_page_selection_of_multi_page_document(tmp_path, two_page_ocr_name):
    fields = {"total": "12.50", "title": "invoise", "tax": ""}
    path = write_lines(tmp_path / "a.jsonl", {"ocr": two_page_ocr_name, "fields": fields})
    assert "'page'" in get_error_message(path)
    assert [example.page for example in read_all(path, page_selection="labelled")] == [2, 1, 1]
    pages = [(example.field_name, example.ocr.texts[0]) for example in read_all(path, page_selection="all")]
    assert pages == [(name, word) for name in fields for word in ("Invoice", "Total")]


def test_pdf_path_yields_one_layout_per_page(tmp_path):
    first_page, second_page = draw_sign()[0], draw_sign()[0]
    first_page.save(tmp_path / "a.PDF", save_all=True, append_images=[second_page])
    examples = read_all(tmp_path / "a.PDF", read_images=False)
    assert [(example.image_id, example.image.page) for example in examples] == [
        ("a.PDF#1", 1),
        ("a.PDF#2", 2),
    ]
    assert examples[0].image_key != examples[1].image_key


def test_image_key_depends_on_content_and_not_on_name(tmp_path):
    for name in ("march", "april"):
        (tmp_path / name).mkdir()
        draw_sign(name)[0].save(tmp_path / name / "001.jpg")
    shutil.copy(tmp_path / "march" / "001.jpg", tmp_path / "copy.jpg")
    names = ["march/001.jpg", "copy.jpg", "april/001.jpg", "missing/a.jpg", r"missing\a.jpg", "missing/b.jpg"]
    path = write_lines(tmp_path / "a.jsonl", *({"image": name, "ocr": []} for name in names))
    keys = [example.image_key for example in read_all(path)]
    assert [keys.index(key) for key in keys] == [0, 0, 2, 3, 3, 5]


def test_layout_key_ignores_image_id_only_if_there_are_boxes(tmp_path):
    layouts = [{"ocr": [{"text": "a", "box": [1, 2, 30, 40]}], "width": 50, "height": 50}, {"ocr": ["a"]}]
    path = write_lines(
        tmp_path / "a.jsonl", *(layout | {"image_id": name} for layout in layouts for name in "xy")
    )
    keys = [example.image_key for example in read_all(path)]
    assert [keys.index(key) for key in keys] == [0, 0, 2, 3]


def test_raw_example_takes_its_size_from_image_bytes(tmp_path):
    draw_sign(size=(200, 100))[0].save(tmp_path / "a.png")
    row = build_raw_example((tmp_path / "a.png").read_bytes(), ocr=[{"text": "a", "box": [1, 2, 30, 40]}])
    example = FeatureExtractor(())(row)
    assert (example.width, example.height, example.ocr.texts) == (200, 100, ("a",))


def test_only_pages_with_much_unread_text_are_reported_and_only_once(tmp_path, caplog):
    examples = [
        Example(question_id=index, image_id=f"{index // 2}.png", unread_region_count=index // 2)
        for index in range(6)
    ]
    words = Regions(("word",) * 60, np.zeros((60, 4), np.float32))
    examples.append(Example(question_id=6, image_id="stamped.png", ocr=words, unread_region_count=4))
    write_records(examples, tmp_path / "records")
    read_all(tmp_path / "records")
    (message,) = caplog.messages
    assert "text in 2 files, such as 1.png, could not be read" in message
