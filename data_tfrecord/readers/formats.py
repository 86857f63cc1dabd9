"""Selects the reader for a path by its suffix and, where that is ambiguous, by its content."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from data_tfrecord.errors import ExampleError, InputError
from data_tfrecord.raw_example import RawExample, RowResult
from data_tfrecord.readers import image_files, jsonl, native_format
from data_tfrecord.readers.benchmarks import parquet, stvqa, textvqa, vqa
from data_tfrecord.readers.mmf import imdb
from data_tfrecord.readers.ocr import loader, tesseract
from data_tfrecord.readers.options import ReadOptions
from data_tfrecord.readers.tables import table_reader
from data_tfrecord.storage.text_files import parse_json


def read_rows(path: Path, options: ReadOptions) -> Iterable[RowResult]:
    """Return the rows of a file or a records directory. An unreadable file raises `InputError`."""
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    if path.is_dir():
        from data_tfrecord.records import Records  # imports TensorFlow, which files do not need

        return map(RawExample, Records(path).examples())
    match suffix := path.suffix.lower():
        case ".xls" | ".ods" | ".numbers":
            raise InputError(f"{path}: {suffix} files are not read; save the table as .xlsx or .csv")
        case _ if suffix in image_files.IMAGE_SUFFIXES:
            return _read_image_pages(path, options)
        case ".tsv" if tesseract.matches_format(path):
            return _read_ocr_pages(path, options)
        case ".csv" | ".tsv" | ".xlsx" | ".xlsm":
            return table_reader.read_rows(path, options)
        case ".txt" if path.is_file() and not jsonl.starts_with(path, b"{"):
            return table_reader.read_rows(path, options)
        case ".json" if not jsonl.is_json_lines(path):
            return _read_json_document(path, options)
        case ".jsonl" if jsonl.starts_with(path, b"["):
            return _read_json_document(path, options)
        case ".npy":
            return imdb.read_rows(path, options)
        case ".parquet":
            return parquet.read_rows(path, options)
    return jsonl.read_rows(path, options)


def _read_json_document(path: Path, options: ReadOptions) -> Iterator[RowResult]:
    document = parse_json(path.read_bytes(), path)
    if loader.matches_format(document):
        return _read_ocr_pages(path, options)
    if vqa.matches_format(document):
        return vqa.read_rows(path, document, options)
    if isinstance(document, dict) and isinstance(entries := document.get("data"), list):
        first_entry = entries[0] if entries and isinstance(entries[0], dict) else {}
        if "file_path" in first_entry:
            return stvqa.read_rows(path, entries, options)
        if first_entry.keys() & {"image_width", "ocr_tokens", "ocr_info"}:
            return textvqa.read_rows(path, entries, options)
        document = entries
    return (
        native_format.read_row(entry, path.parent, options, number, f"{path}: entry {number}")
        for number, entry in enumerate(document if isinstance(document, list) else [document], 1)
    )


def _read_image_pages(path: Path, options: ReadOptions) -> Iterator[RowResult]:
    """Yield one layout per page of an image or PDF."""
    try:
        page_count = image_files.count_pages(path)
    except InputError as error:
        yield ExampleError(str(error), options.id_offset + 1)
        return
    for page in range(1, page_count + 1):
        row = {"image": path.name, "page": page if page_count > 1 else None}
        yield native_format.read_row(row, path.parent, options, page, str(path))


def _read_ocr_pages(path: Path, options: ReadOptions) -> Iterator[RowResult]:
    """Yield one layout per page of an OCR file, with the image of the same stem if there is one."""
    image = image_files.find_image(path.with_suffix(""))
    pages = loader.read_ocr_file(path).pages
    for number, page in enumerate(pages, 1):
        row = {"ocr": path.name, "image": image and image.name, "page": page if len(pages) > 1 else None}
        yield native_format.read_row(row, path.parent, options, number, f"{path}: page {page}")
