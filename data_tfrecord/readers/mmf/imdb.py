"""Reads MMF's imdb files, in the variants of M4C, TAP and SA-M4C, joined with their features.

The words must be those that the OCR features were computed for, and each variant stores them differently:
M4C in the imdb, SA-M4C under other keys of the imdb, and TAP with the features (its imdb has Rosetta's).
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from data_tfrecord import boxes
from data_tfrecord.errors import InputError, SetupError, convert_parse_errors, prefix_errors
from data_tfrecord.example import Example, FloatArray, Regions
from data_tfrecord.raw_example import RawExample, RowResult
from data_tfrecord.readers.benchmarks import benchmark_row
from data_tfrecord.readers.benchmarks.benchmark_row import get_first_value
from data_tfrecord.readers.mmf import pickles
from data_tfrecord.readers.mmf.features import FeatureStore
from data_tfrecord.readers.options import ReadOptions

Entry = Mapping[str, Any]
FeatureLookup = Callable[[tuple[str, ...]], Entry]

_GOOGLE_TOKENS = "google_ocr_tokens_filtered"
_OCR_SOURCES = {"m4c": benchmark_row.ROSETTA, "tap": "microsoft", "sa-m4c": "google-vision"}
_MAX_PROBED_IMAGES = 32


def read_rows(path: Path, options: ReadOptions) -> Iterator[RowResult]:
    """Yield one result per question, grouped by image so that consecutive questions can share a record."""
    entries_by_image: dict[tuple[str, ...], list[tuple[int, Entry]]] = {}
    for number, entry in enumerate(_load_entries(path), 1):
        entries_by_image.setdefault(_get_feature_names(entry), []).append((number, entry))
    paths = options.auxiliary_paths
    object_store, ocr_store = (
        _open_feature_store(paths.object_features),
        _open_feature_store(paths.ocr_features),
    )
    with prefix_errors(path):
        variant = _detect_variant([entries[0][1] for entries in entries_by_image.values()], ocr_store)
    feature_source = (paths.feature_source or f"mmf-{variant}") if object_store or ocr_store else ""

    def add_layout(example: Example, entry: Entry) -> RawExample:
        with (
            prefix_errors(f"{example.source_location} (image {example.image_id})"),
            convert_parse_errors("an imdb entry"),
        ):
            ocr = _parse_words(
                variant, entry, ocr_store(_get_feature_names(entry)) if ocr_store else {}, example
            )
            objects = _parse_objects(
                entry, object_store(_get_feature_names(entry)) if object_store else {}, example
            )
            return RawExample(
                replace(
                    example,
                    ocr=ocr,
                    objects=objects,
                    ocr_source=_OCR_SOURCES[variant],
                    feature_source=feature_source,
                )
            )

    for entries in entries_by_image.values():
        for number, entry in entries:
            yield benchmark_row.read_entry(
                entry, options.id_offset + number, f"{path}: entry {number}", add_layout
            )


def _load_entries(path: Path) -> list[Entry]:
    content = pickles.load_file(path)
    entries = content.get("data") if isinstance(content, dict) else content
    is_list = isinstance(entries, list) or (isinstance(entries, np.ndarray) and entries.ndim == 1)
    if entries is None or not is_list or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(
            f"{path}: not an imdb; pass features to prepare with --object-features or --ocr-features"
        )
    has_header = len(entries) and not entries[0].keys() & {"image_id", "question", "question_str"}
    return list(entries[1:] if has_header else entries)


def _open_feature_store(path: Path | None) -> FeatureLookup | None:
    return lru_cache(maxsize=1)(FeatureStore(path).read_entry) if path else None


def _get_feature_names(entry: Entry) -> tuple[str, ...]:
    """Return the keys under which an image's features may be stored, the most specific first."""
    names = [str(entry[key]) for key in ("image_path", "file_path", "feature_path") if entry.get(key)]
    if not names:
        return (str(entry.get("image_id")),)
    # MMF prefixes ST-VQA's keys with the split, and SA-M4C's keys are absolute paths.
    split = "train" if get_first_value(entry, "answers", "valid_answers") is not None else "test_task3"
    return (f"{split}/{names[-1]}", "/".join(names[0].split("/")[-2:]), *names)


def _detect_variant(entries: list[Entry], ocr_store: FeatureLookup | None) -> str:
    """Detect the variant from many images, because two OCR systems may agree on a single image."""
    if not (entries and ocr_store):
        return "sa-m4c" if entries and _GOOGLE_TOKENS in entries[0] else "m4c"
    variant, count_matches = "m4c", []
    for entry in entries[:_MAX_PROBED_IMAGES]:
        with suppress(InputError, TypeError):  # an invalid entry is reported when it is parsed
            stored_entry = ocr_store(_get_feature_names(entry))
            if "image_h" in stored_entry or (_GOOGLE_TOKENS in entry and "ocr_boxes" in stored_entry):
                variant = "sa-m4c"
            rosetta_tokens = list(get_first_value(entry, "ocr_tokens", default=[]))
            tokens = (
                list(get_first_value(entry, _GOOGLE_TOKENS, default=[]))
                if variant == "sa-m4c"
                else rosetta_tokens
            )
            if stored_entry.get("ocr_tokens") is not None and list(stored_entry["ocr_tokens"]) != tokens:
                return "m4c" if list(stored_entry["ocr_tokens"]) == rosetta_tokens else "tap"
            if tokens or len(stored_entry["features"]):
                count_matches.append(len(tokens) == len(stored_entry["features"]))
    mismatch_count = count_matches.count(False)
    if mismatch_count > max(1, len(count_matches) // 4):
        raise SetupError(
            f"the OCR feature rows do not match the tokens on {mismatch_count} of the first "
            f"{len(count_matches)} images, so they were made with another OCR system; "
            "TAP's need their _info.npy files"
        )
    return variant


def _parse_words(variant: str, entry: Entry, stored_entry: Entry, example: Example) -> Regions:
    if stored_entry.get("ocr_tokens") is not None:
        words = benchmark_row.build_word_regions(
            stored_entry["ocr_tokens"],
            _rescale_stored_boxes(stored_entry["ocr_boxes"], stored_entry, example),
        )
    elif variant == "tap":
        raise InputError("its OCR features have no _info.npy, and the imdb's words are another OCR system's")
    elif variant == "sa-m4c":
        if (stored_boxes := get_first_value(stored_entry, "boxes", "ocr_boxes")) is not None:
            pixel_boxes = _rescale_stored_boxes(stored_boxes, stored_entry, example)
        else:
            pixel_boxes = benchmark_row.parse_info_boxes(entry["google_ocr_info_filtered"], example)
        words = benchmark_row.build_word_regions(entry[_GOOGLE_TOKENS], pixel_boxes)
    else:
        words = benchmark_row.parse_rosetta_words(entry, example)
    return _add_features(words, stored_entry, "OCR tokens")


def _parse_objects(entry: Entry, stored_entry: Entry, example: Example) -> Regions:
    # The boxes stored with the features take precedence, because TAP's imdb has those of M4C's detector.
    if (stored_boxes := get_first_value(stored_entry, "bbox", "boxes")) is not None:
        pixel_boxes = _rescale_stored_boxes(stored_boxes, stored_entry, example)
    elif stored_entry or "obj_normalized_boxes" in entry:
        pixel_boxes = benchmark_row.convert_to_pixels(entry["obj_normalized_boxes"], example)
    else:
        return example.objects
    return _add_features(Regions(("",) * len(pixel_boxes), pixel_boxes), stored_entry, "object boxes")


def _rescale_stored_boxes(stored_boxes: Any, stored_entry: Entry, example: Example) -> FloatArray:
    """Rescale boxes to the imdb's image size, because features may come from a resized copy."""
    size = example.width or 1, example.height or 1
    width = get_first_value(stored_entry, "image_width", "image_w")
    height = get_first_value(stored_entry, "image_height", "image_h")
    return boxes.rescale_boxes(stored_boxes, (width, height) if width and height else size, size)


def _add_features(regions: Regions, stored_entry: Entry, description: str) -> Regions:
    if not stored_entry:
        return regions
    features = stored_entry["features"]
    if len(features) != len(regions):
        raise InputError(f"{len(regions)} {description}, but {len(features)} feature rows")
    return replace(regions, features={"appearance": features}) if len(regions) else regions
