"""Reads the question and annotation files of VQA's Abstract Scenes, and of its balanced pairs."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from data_tfrecord.errors import InputError, convert_parse_errors, prefix_errors
from data_tfrecord.example import VQA
from data_tfrecord.fields import from_mapping
from data_tfrecord.raw_example import RawExample, RowResult, try_parse_row
from data_tfrecord.readers.benchmarks.abstract_scenes import HEIGHT, WIDTH, SceneIndex
from data_tfrecord.readers.options import ReadOptions
from data_tfrecord.storage.text_files import parse_json

_LIST_KEYS = {"questions", "annotations"}
_COMPLEMENT_ID_OFFSET = 900_000_000  # from a question's id to the id of the same question on the paired scene


def matches_format(document: object) -> bool:
    """Return whether a parsed JSON file holds VQA questions or annotations."""
    return isinstance(document, dict) and "data_subtype" in document and bool(document.keys() & _LIST_KEYS)


def read_rows(path: Path, document: dict[str, Any], options: ReadOptions) -> Iterator[RowResult]:
    """Yield one result per question, joined with the annotations and scenes in the same directory.

    An annotation file can be read alone, which is enough for scoring.
    """
    annotation_path = path.with_name(f"abstract_v002_{document['data_subtype']}_annotations.json")
    if "annotations" not in document and annotation_path.is_file():
        document = parse_json(annotation_path.read_bytes(), annotation_path) | document
    if "questions" not in document and "question" in options.required_fields:
        raise InputError(
            f"{path}: contains answers and no questions; pass the *_questions.json in its directory"
        )
    if "annotations" not in document and "answers" in options.required_fields:
        raise InputError(f"{path}: contains no answers; put {annotation_path.name} in its directory")
    with prefix_errors(path), convert_parse_errors("a VQA file"):
        annotations = {entry["question_id"]: entry for entry in document.get("annotations", ())}
        entries = [
            annotations.get(entry["question_id"], {}) | entry for entry in document.get("questions", ())
        ]
        entries = entries or list(annotations.values())
        question_ids = {entry["question_id"] for entry in entries}
    directories = options.auxiliary_paths.scenes or sorted(path.parent.glob("scene_json_abstract_v002_*/"))
    scenes = _index_scenes(directories, path) if options.read_images and "questions" in document else None
    dependencies = (annotation_path, *directories)
    for number, entry in enumerate(entries, 1):
        location = f"{path}: entry {number}"
        yield try_parse_row(
            entry["question_id"], _parse_entry, entry, question_ids, scenes, dependencies, location
        )


def _parse_entry(
    entry: Any,
    question_ids: Collection[int],
    scenes: SceneIndex | None,
    dependencies: tuple[Path, ...],
    location: str,
) -> RawExample:
    with prefix_errors(location), convert_parse_errors("a VQA question"):
        original_id = entry["question_id"] % _COMPLEMENT_ID_OFFSET
        is_paired = original_id in question_ids and original_id + _COMPLEMENT_ID_OFFSET in question_ids
        values = {
            **{key: entry.get(key) for key in ("question", "question_id", "image_id", "answer_type")},
            "answers": [annotation["answer"] for annotation in entry.get("answers", ())],
            "candidates": entry.get("multiple_choices"),
            "group_id": original_id if is_paired else None,
            "width": WIDTH,
            "height": HEIGHT,
            "objects": scenes and scenes.read_objects(entry["image_id"]),
        }
    example = from_mapping(values, source_location=location, validate_scale=False)
    return RawExample(replace(example, benchmark=VQA), dependencies=dependencies)


def _index_scenes(directories: Sequence[Path], path: Path) -> SceneIndex:
    if not directories:
        raise InputError(
            f"{path}: contains no scenes; unpack scene_json_abstract_v002_* in its directory, "
            "or use prepare --scenes"
        )
    return SceneIndex(directories)
