"""One image with two questions, written in every format, produces the same records."""

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from ssgn_tf.cli.prepare import prepare
from tests.data_tfrecord import files
from tests.data_tfrecord.files import HEIGHT, OBJECT_BOXES, QUESTIONS, WIDTH, WORDS, write_json

OCR_ROWS, OBJECT_ROWS = files.make_feature_rows(3, 1), files.make_feature_rows(2, 2)
OTHER_OCR = {"ocr_tokens": ["x", "y", "z"], "obj_normalized_boxes": np.full((2, 4), 0.5)}


def make_native_rows(**overrides):
    image = {"image_id": "img1", "width": WIDTH, "height": HEIGHT}
    return [
        {"question_id": question_id, "question": question, "answers": answers} | image | overrides
        for question_id, (question, answers) in QUESTIONS.items()
    ]


def write_json_lines(directory):
    ocr = [
        {"text": text, "box": box, "appearance": row.tolist()}
        for (text, box), row in zip(WORDS.items(), OCR_ROWS, strict=True)
    ]
    objects = [
        {"box": box, "appearance": row.tolist()} for box, row in zip(OBJECT_BOXES, OBJECT_ROWS, strict=True)
    ]
    return files.write_lines(directory / "a.jsonl", *make_native_rows(ocr=ocr, objects=objects)), {}


def write_csv_with_tesseract(directory):
    (directory / "img1.tsv").write_text(files.make_tesseract_tsv(WORDS), encoding="utf-8")
    lines = [
        f"{question_id};{question};img1;img1.tsv;{';'.join(answers)}"
        for question_id, (question, answers) in QUESTIONS.items()
    ]
    header = "question_id;question;image_id;ocr;answer;answer"
    (directory / "a.csv").write_text("\n".join([header, *lines]), encoding="utf-8")
    return directory / "a.csv", {}


def create_ocr_service_writer(document):
    def write_input(directory):
        write_json(directory / "ocr.json", document)
        return files.write_lines(directory / "a.jsonl", *make_native_rows(ocr="ocr.json")), {}

    return write_input


def write_textvqa_05(directory):
    entries = files.make_textvqa_entries(ocr_tokens=list(WORDS), ocr_info=files.make_ocr_info())
    return write_json(directory / "TextVQA_0.5_val.json", {"data": entries}), {}


def write_rosetta(path):
    return write_json(
        path, {"data": [{"image_id": "img1", "ocr_tokens": list(WORDS), "ocr_info": files.make_ocr_info()}]}
    )


def write_textvqa_051(directory):
    write_rosetta(directory / "TextVQA_Rosetta_OCR_v0.2_val.json")
    return write_json(directory / "TextVQA_0.5.1_val.json", {"data": files.make_textvqa_entries()}), {}


def write_parquet(directory):
    pyarrow.parquet.write_table(
        pyarrow.Table.from_pylist(files.make_textvqa_entries()), directory / "a.parquet"
    )
    return directory / "a.parquet", {"rosetta": [write_rosetta(directory / "words.json")]}


def write_mmf(directory, entries):
    stores = {"object_features": directory / "objects", "ocr_features": directory / "ocr"}
    return files.write_imdb(directory / "imdb.npy", entries), stores


def write_m4c_directories(directory):
    files.write_npy(directory / "objects" / "train" / "img1.npy", OBJECT_ROWS)
    files.write_npy(directory / "ocr" / "train_images" / "img1.npy", OCR_ROWS)
    return write_mmf(
        directory, files.make_imdb_entries(ocr_normalized_boxes=None, ocr_info=files.make_ocr_info())
    )


def write_m4c_lmdb(directory):
    files.write_lmdb(directory / "objects", {"train/img1": {"features": OBJECT_ROWS}})
    files.write_lmdb(directory / "ocr", {"train/img1": {"features": OCR_ROWS, "bbox": None}})
    return write_mmf(directory, files.make_imdb_entries())


def write_tap(directory):
    half_size = {"image_width": WIDTH // 2, "image_height": HEIGHT // 2}
    files.write_npy(directory / "objects" / "img1.npy", OBJECT_ROWS)
    files.write_npy(directory / "objects" / "img1_info.npy", {"bbox": np.array(OBJECT_BOXES) / 2} | half_size)
    files.write_npy(directory / "ocr" / "img1.npy", OCR_ROWS)
    info = {"ocr_tokens": list(WORDS), "ocr_boxes": np.array(list(WORDS.values()))}
    files.write_npy(directory / "ocr" / "img1_info.npy", info)
    return write_mmf(directory, files.make_imdb_entries(**OTHER_OCR))


def write_sa_m4c(directory):
    for name, rows, boxes in (
        ("objects", OBJECT_ROWS, OBJECT_BOXES),
        ("ocr", OCR_ROWS, list(WORDS.values())),
    ):
        stored = {"features": rows, "boxes": np.array(boxes), "image_w": WIDTH, "image_h": HEIGHT}
        files.write_lmdb(directory / name, {"img1": stored})
    return write_mmf(directory, files.make_imdb_entries(**OTHER_OCR, google_ocr_tokens_filtered=list(WORDS)))


# Each format's writer, the OCR source that it records, and whether it stores objects and features.
FORMATS = {
    "jsonl": (write_json_lines, "", True),
    "csv-tesseract": (write_csv_with_tesseract, "tesseract", False),
    "google": (
        create_ocr_service_writer({"responses": [files.make_google_vision_response()]}),
        "google-vision",
        False,
    ),
    "textract": (create_ocr_service_writer(files.make_textract_response()), "textract", False),
    "azure": (create_ocr_service_writer(files.make_azure_response(files.make_azure_page())), "azure", False),
    "azure-inches": (
        create_ocr_service_writer(
            files.make_azure_response(files.make_azure_page(unit="inch", scale=1 / 64))
        ),
        "azure",
        False,
    ),
    "textvqa-0.5": (write_textvqa_05, "rosetta", False),
    "textvqa-0.5.1": (write_textvqa_051, "rosetta", False),
    "parquet": (write_parquet, "rosetta", False),
    "m4c-directories": (write_m4c_directories, "rosetta", True),
    "m4c-lmdb": (write_m4c_lmdb, "rosetta", True),
    "tap": (write_tap, "microsoft", True),
    "sa-m4c": (write_sa_m4c, "google-vision", True),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_produces_the_same_records(tmp_path, name):
    write_input, ocr_source, has_features = FORMATS[name]
    path, options = write_input(tmp_path)
    prepare([path], tmp_path / "records", **options)
    examples = files.read_all(tmp_path / "records")
    assert {
        example.question_id: (example.question, list(example.answers)) for example in examples
    } == QUESTIONS
    for example in examples:
        assert (example.image_id, example.width, example.height) == ("img1", WIDTH, HEIGHT)
        assert list(files.get_words(example).items()) == list(WORDS.items())
        assert example.ocr_source == ocr_source
        if has_features:
            assert example.objects.boxes.tolist() == OBJECT_BOXES
            np.testing.assert_array_equal(example.features["ocr_appearance"], OCR_ROWS)
            np.testing.assert_array_equal(example.features["object_appearance"], OBJECT_ROWS)
