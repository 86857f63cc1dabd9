"""A parsed row whose image and OCR file have not been read yet."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from data_tfrecord.documents import expand_fields
from data_tfrecord.errors import ExampleError, InputError, SetupError
from data_tfrecord.example import Example


@dataclass(frozen=True)
class RawExample:
    """One row of an input file. `FeatureExtractor` completes it from the files that it names.

    Attributes:
        example: The values that the row itself holds.
        has_words: Whether the row gives its words, inline or through `ocr_path`. Otherwise OCR runs.
        has_objects: Whether the row gives its objects. Otherwise the detector may run.
        ocr_path: The OCR file that holds the words.
        fields: For a document, the answers of each field. An unlabelled field has none.
        dependencies: Other files that the reader opened for this row.
    """

    example: Example
    has_words: bool = True
    has_objects: bool = True
    ocr_path: Path | None = None
    fields: Mapping[str, tuple[str, ...]] | None = None
    dependencies: tuple[Path, ...] = ()

    @property
    def has_layout(self) -> bool:
        """Whether the row names words, objects or an image."""
        return self.has_words or self.has_objects or self.example.image is not None

    def expand_questions(self) -> list[Example]:
        """Return one example for each field of a document, or else the row's own example."""
        return expand_fields(self.example, self.fields) if self.fields else [self.example]

    def with_page(self, page: int) -> RawExample:
        """Return a copy that refers to page number `page` of its image and OCR file."""
        image = self.example.image
        return replace(
            self, example=replace(self.example, page=page, image=image and image._replace(page=page))
        )


type RowResult = RawExample | ExampleError
"""What a reader yields. An invalid row is yielded, not raised, so that the rest of the file is still read."""


def try_parse_row[**P](
    question_id: int | str, parse: Callable[P, RawExample], *args: P.args, **kwargs: P.kwargs
) -> RowResult:
    """Return `parse(*args, **kwargs)`, or the `InputError` that it raises, tagged with `question_id`."""
    try:
        return parse(*args, **kwargs)
    except SetupError:
        raise
    except InputError as error:
        return ExampleError(str(error), question_id)
