"""One question about one image, as every reader produces it."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data_tfrecord import limits
from data_tfrecord.dependency_parse import DependencyParse
from data_tfrecord.errors import InputError, prefix_errors

FloatArray = NDArray[np.float32]

OCR_FEATURES = ("appearance", "fasttext")
OBJECT_FEATURES = ("appearance", "pose", "depth")
VQA = "vqa"
OBJECTS_FEATURE = "objects"  # in a model's `features`: run the object detector on images


def has_text(answers: Iterable[str]) -> bool:
    """Return whether any of `answers` is not blank."""
    return any(map(str.strip, answers))


class ImageSource(NamedTuple):
    """An image file or its bytes. `page` is 1-based, or 0 if unspecified."""

    source: Path | bytes
    page: int = 0

    def compute_digest(self) -> str:
        """Return a digest of the image's bytes, or of its absolute path if the file cannot be read."""
        if isinstance(self.source, bytes):
            return hashlib.sha256(self.source).hexdigest()
        with suppress(OSError):
            if self.source.is_file():
                status = self.source.stat()
                return _hash_file(self.source.absolute(), status.st_mtime_ns, status.st_size)
        return hashlib.sha256(os.fsencode(os.path.normpath(self.source.absolute()))).hexdigest()


@lru_cache(maxsize=1024)
def _hash_file(path: Path, _modified_ns: int, _size: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True, eq=False)
class Regions:
    """The OCR entries or the objects of an image.

    Attributes:
        texts: `n` words, text lines or object labels.
        boxes: `(n, 4)`, x1, y1, x2, y2 in pixels; all zero for an entry without a box.
        features: Arrays of shape `(n, feature_dim)`, by name.
    """

    texts: tuple[str, ...] = ()
    boxes: FloatArray = field(default_factory=lambda: np.zeros((0, 4), np.float32))
    features: Mapping[str, FloatArray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.texts)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Regions)
            and self.texts == other.texts
            and np.array_equal(self.boxes, other.boxes)
            and self.features.keys() == other.features.keys()
            and all(np.array_equal(rows, other.features[name]) for name, rows in self.features.items())
        )

    def validate(self) -> None:
        """Raise `InputError` for an invalid box, a shape mismatch or a non-finite feature."""
        if self.boxes.shape != (len(self), 4):
            raise InputError(f"{len(self)} entries, but boxes of shape {self.boxes.shape}")
        for cause, is_invalid in (
            ("is not finite", ~np.isfinite(self.boxes).all(1)),
            ("is inverted: expected [x1, y1, x2, y2]", (self.boxes[:, 2:] < self.boxes[:, :2]).any(1)),
        ):
            if is_invalid.any():
                index = int(is_invalid.argmax())
                numbers = ", ".join(f"{number:g}" for number in self.boxes[index])
                raise InputError(f"box [{numbers}] of entry {index} ({self.texts[index][:40]!r}) {cause}")
        for name, rows in self.features.items():
            if rows.ndim != 2 or len(rows) != len(self):
                raise InputError(f"{len(self)} entries, but {name} features of shape {rows.shape}")
            if not np.isfinite(rows).all():
                raise InputError(f"{name} features are not finite")


@dataclass(frozen=True)
class Example:
    """A validated question about one page. Invalid values raise `InputError`.

    Attributes:
        question: Empty for a layout without a question.
        answers: The reference answers. `("",)` means "not on this page", and `()` means unlabelled.
        question_id: Unique among the examples that are read together.
        image_id: The name of the image. `image_key` identifies it by content.
        width: The image width in pixels, or 0 if unknown.
        height: The image height in pixels, or 0 if unknown.
        ocr: The words or lines on the page.
        objects: The objects on the page.
        candidates: Additional words that may be copied. For Graph VQA, the choices.
        ocr_source: The name of the OCR engine, or empty if unknown.
        feature_source: The name of the appearance feature extractor, or empty if unknown.
        parse: The dependency parse of the question.
        answer_type: A category by which scores are broken down.
        group_id: Joins questions that are scored, batched and held out together.
        benchmark: `VQA` if that benchmark's evaluator applies.
        field_name: The field of a document that this example asks for.
        source_location: The file and line, for error messages. Not stored in records.
        image: The image that the row names. Not stored in records.
        page: The 1-based page of the image or OCR file, or 0 if unspecified.
        rotation: The rotation in degrees that made the page upright.
        unread_region_count: The number of text regions that OCR detected and could not recognize.
    """

    question: str = ""
    answers: tuple[str, ...] = ()
    question_id: int | str = 0
    image_id: str = ""
    width: int = 0
    height: int = 0
    ocr: Regions = field(default_factory=Regions)
    objects: Regions = field(default_factory=Regions)
    candidates: tuple[str, ...] = ()
    ocr_source: str = ""
    feature_source: str = ""
    parse: DependencyParse = field(default_factory=DependencyParse)
    answer_type: str = ""
    group_id: str = ""
    benchmark: str = ""
    field_name: str = ""
    source_location: str = field(default="example", compare=False)
    image: ImageSource | None = field(default=None, compare=False, repr=False)
    page: int = field(default=0, compare=False)
    rotation: int = field(default=0, compare=False)
    unread_region_count: int = field(default=0, compare=False)

    def __post_init__(self) -> None:
        with prefix_errors("ocr"):
            self.ocr.validate()
        with prefix_errors("objects"):
            self.objects.validate()
        self._validate_box_units()
        self._validate_limits()

    @property
    def word_count(self) -> int:
        """The number of copyable words after lines are split."""
        return sum(len(text.split()) for text in self.ocr.texts + self.candidates)

    @property
    def features(self) -> dict[str, FloatArray]:
        """The feature rows, under their names in records and signatures."""
        return {f"ocr_{name}": rows for name, rows in self.ocr.features.items()} | {
            f"object_{name}": rows for name, rows in self.objects.features.items()
        }

    @property
    def layout_key(self) -> str:
        """A digest of the words, objects and boxes, which is the same in a file and in its records."""
        digest = compute_layout_digest(self.ocr, self.objects)
        # Without boxes, different images often have the same few words.
        return digest if self.ocr.boxes.any() or self.objects.boxes.any() else f"{digest}:{self.image_id}"

    @property
    def image_key(self) -> str:
        """A digest of the image's bytes and page number, or `layout_key` if there is no image."""
        if self.image is None:
            return self.layout_key
        return f"{self.image.compute_digest()}#{max(self.image.page, 1)}"

    def _validate_box_units(self) -> None:
        for name, regions in (("ocr", self.ocr), ("objects", self.objects)):
            if not regions.boxes.any():
                continue
            if self.width <= 0 or self.height <= 0:
                raise InputError("boxes need the image's size: set width and height, in pixels")
            if regions.boxes.max() <= 1.05 and (regions.boxes % 1).any() and self.width > 2:
                raise InputError(
                    f"{name}: the boxes look like fractions of the image; convert them to pixels"
                )

    def _validate_limits(self) -> None:
        texts = (self.question, *self.answers, *self.ocr.texts, *self.objects.texts, *self.candidates)
        texts += (*self.parse.words, *self.parse.relations, self.parse.parser)
        names = (self.image_id, self.ocr_source, self.feature_source, self.answer_type, self.group_id)
        try:
            max_text_bytes = max(len(text.encode()) for text in (*texts, *names))
        except UnicodeEncodeError as error:
            raise InputError(f"{error.object[:40]!a} is not valid Unicode") from None
        max_answer_words = max((len(answer.split()) for answer in self.answers), default=0)
        for description, size, limit in (
            ("words", max(self.word_count, len(self.ocr)), limits.MAX_WORDS),
            ("objects", len(self.objects), limits.MAX_OBJECTS),
            ("bytes in one text", max_text_bytes, limits.MAX_TEXT_BYTES),
            ("pixels along a side", max(self.width, self.height), limits.MAX_IMAGE_SIDE),
            ("answers", len(self.answers), limits.MAX_ANSWERS),
            ("words in one answer", max_answer_words, limits.MAX_ANSWER_WORDS),
        ):
            if size > limit:
                raise InputError(f"{size:,} {description}: the limit is {limit:,}")


def compute_layout_digest(ocr: Regions, objects: Regions) -> str:
    """Return a digest of the texts and boxes. It is the default `image_id`, so it must not change."""
    boxes = ocr.boxes.tobytes() + objects.boxes.tobytes()
    return hashlib.blake2b(ascii((ocr.texts, objects.texts)).encode() + boxes, digest_size=8).hexdigest()
