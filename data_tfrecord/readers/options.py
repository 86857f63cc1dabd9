"""The options that `read_examples` passes to the readers."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

RequiredField = Literal["question", "answers", "layout"]
BlankCellPolicy = Literal["unlabelled", "absent"]
PageSelection = Literal["labelled", "all"]


@dataclass(frozen=True)
class AuxiliaryPaths:
    """Files that complete the examples. docs/formats.md describes each as an option of `ssgn prepare`."""

    rosetta: tuple[Path, ...] = ()
    images: Path | None = None
    object_features: Path | None = None
    ocr_features: Path | None = None
    feature_source: str = ""
    fasttext: Path | None = None
    scenes: tuple[Path, ...] = ()
    conllu: Path | None = None
    image_cache: Path | None = None


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `read_examples` that affect parsing. Default ids start at `id_offset + 1`."""

    required_fields: Collection[RequiredField] = ()
    read_images: bool = True
    blank_cells: BlankCellPolicy | None = None
    auxiliary_paths: AuxiliaryPaths = field(default_factory=AuxiliaryPaths)
    id_offset: int = 0

    @property
    def ignores_labels(self) -> bool:
        """Whether the examples are read only to be answered."""
        return "question" in self.required_fields and "answers" not in self.required_fields
