"""Parses a row in the example format, including its document fields and its references to other files."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from data_tfrecord import fields, unknown_keys
from data_tfrecord.errors import InputError, format_value, prefix_errors
from data_tfrecord.example import ImageSource, has_text
from data_tfrecord.raw_example import RawExample, RowResult, try_parse_row
from data_tfrecord.readers import extraction_output, image_files
from data_tfrecord.readers.benchmarks import nlvr
from data_tfrecord.readers.options import ReadOptions

KEYS = (*fields.KEYS, "page", "fields")
_MAX_PATH_LENGTH = 1024


def read_row(row: object, directory: Path, options: ReadOptions, row_number: int, location: str) -> RowResult:
    """Parse one row of a file.

    Args:
        row: The decoded JSON value, or the cells of a table row by key.
        directory: The directory that the row's paths are relative to.
        options: The options of `read_examples`.
        row_number: The 1-based position of the row in its file, from which its default id is derived.
        location: The prefix of error messages.
    """
    default_id = options.id_offset + row_number
    if nlvr.matches_format(row):
        return try_parse_row(default_id, nlvr.parse_row, row, default_id, location)
    if isinstance(row, Mapping) and extraction_output.matches_format(row):
        row = extraction_output.convert_to_document(row, options.blank_cells)
    question_id: int | str = default_id
    with suppress(InputError):
        question_id = fields.parse_id(row.get("question_id") if isinstance(row, Mapping) else None)
    return try_parse_row(question_id, _parse_row, row, directory, options, default_id, location)


def build_raw_example(
    image: Path | str | bytes | None = None,
    *,
    ocr: Sequence[Any] | Path | str | None = None,
    page: int | None = None,
    **other_keys: Any,
) -> RawExample:
    """Validate one in-memory row without running OCR. `FeatureExtractor` completes the result.

    Args:
        image: The path or the bytes of an image or a PDF.
        ocr: A list of texts or of `{"text", "box"}` mappings, or the path of an OCR file. If None, the
            words are read from `image`.
        page: The 1-based page of a multi-page `image` or OCR file.
        **other_keys: Other keys of the example format, such as `width`, `height` and `question`.
    """
    row = {
        "image": str(image) if isinstance(image, Path) else image,
        "ocr": str(ocr) if isinstance(ocr, Path) else ocr,
        "page": page,
    }
    location = str(image) if isinstance(image, Path | str) else "input"
    return _parse_row(row | other_keys, Path(), ReadOptions(), 1, location)


def _parse_row(
    row: object, directory: Path, options: ReadOptions, default_id: int, location: str
) -> RawExample:
    with prefix_errors(location):
        values = fields.select_known_fields(row, KEYS)
        _validate_keys(values, fields.select_unknown_fields(row, KEYS), options)
        document_fields = _parse_document_fields(values.pop("fields")) if "fields" in values else None
        has_words = "ocr" in values or ("candidates" in values and "image" not in values)
        ocr_name = _pop_ocr_file_name(values)
        has_inline_words = "ocr" in values or not (ocr_name or "image" in values)
        page = _parse_page(values.pop("page", ""), is_strict=not has_inline_words)
        image = _locate_image(
            values, options.auxiliary_paths.images or directory, page, must_exist=not has_words
        )
        if isinstance(values.get("image"), bytes) and image:
            values["image"] = image.compute_digest()[:16]
        image_name = values.get("image")
        if page and not has_inline_words:
            values["image_id"] = f"{values.get('image_id', image_name or ocr_name)}#{page}"
        elif ocr_name and not image_name:
            values.setdefault("image_id", ocr_name)
        if image and _needs_image_size(values):
            values = dict(zip(("width", "height"), image_files.get_image_size(image), strict=True)) | values
    example = fields.from_mapping({"ocr": []} | values, default_id=default_id, source_location=location)
    ocr_path = None
    if ocr_name is not None:
        ocr_path = image_files.match_letter_case(image_files.resolve_path(directory, ocr_name))
    return RawExample(
        replace(example, image=image, page=page) if image or page else example,
        has_words=has_words,
        has_objects="objects" in values,
        ocr_path=ocr_path,
        fields=document_fields,
    )


def _validate_keys(
    known_values: Mapping[str, Any], unknown_values: Mapping[str, Any], options: ReadOptions
) -> None:
    if not known_values:
        raise InputError("contains none of an example's keys, such as 'question', 'image' and 'ocr'")
    if "fields" in known_values and (
        conflicts := known_values.keys() & {"question", "answers", "answer", "parse"}
    ):
        raise InputError(f"set 'fields' or {min(conflicts)!r}, not both")
    if options.read_images:
        image_keys = [key for key, value in unknown_values.items() if image_files.is_image_name(value)]
        if image_keys and not known_values.keys() & {"ocr", "image", "objects"}:
            raise InputError(f"'image' is missing: is it under {image_keys[0]!r}?")
        unknown_keys.validate_row(unknown_values, known_values)
    if not known_values.keys() & {"question", "fields", "answers", "answer"}:
        unknown_keys.validate_questionless_row(unknown_values)


def _parse_document_fields(value: object) -> dict[str, tuple[str, ...]]:
    if not isinstance(value, Mapping):
        raise InputError(
            f'fields: expected an object such as {{"total": "12.50"}}, got {format_value(value)}'
        )
    document_fields = {}
    for name, labels in value.items():
        if not isinstance(name, str) or not name.replace("_", " ").strip():
            raise InputError(f"fields: expected a field name, got {format_value(name)}")
        answers = () if labels is None else fields.parse_texts(labels, f"field {name!r}")
        document_fields[name] = answers if has_text(answers) or not answers else ("",)
    return document_fields


def _pop_ocr_file_name(values: dict[str, Any]) -> str | None:
    name = values.get("ocr")
    if not isinstance(name, str):
        return None
    if len(name) > _MAX_PATH_LENGTH or "\n" in name.strip():
        raise InputError(
            f"ocr: expected a list of words or the path of an OCR file, got {format_value(name)}"
        )
    del values["ocr"]
    return name


def _parse_page(value: object, *, is_strict: bool) -> int:
    """Return the page number, or 0 if unspecified. With inline words, an invalid `page` is ignored."""
    text = str(value).removesuffix(".0")
    if text.isdecimal() and len(text) < 10 and int(text) > 0:
        return int(text)
    if text and is_strict:
        raise InputError(f"page: expected a number from 1, got {text[:40]!r}")
    return 0


def _locate_image(
    values: Mapping[str, Any], directory: Path, page: int, *, must_exist: bool
) -> ImageSource | None:
    image = values.get("image")
    if isinstance(image, bytes):
        return ImageSource(image, page)
    # With inline words, `image` may hold any value: it is opened only if a feature needs it.
    if image is None or not (must_exist or isinstance(image, str)):
        return None
    path = image_files.resolve_path(directory, fields.parse_text(image, "image"))
    return ImageSource(image_files.match_letter_case(path) if must_exist else path, page)


def _needs_image_size(values: Mapping[str, Any]) -> bool:
    if values.keys() >= {"width", "height"}:
        return False
    return any(unknown_keys.has_boxes(values.get(key)) for key in ("ocr", "objects"))
