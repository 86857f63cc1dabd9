"""`ssgn prepare`."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ssgn_tf.cli.options import BlankCells, OcrLanguage, Overwrite

if TYPE_CHECKING:
    from data_tfrecord.preparation import PreparationSummary
    from data_tfrecord.records import Records

_ImageOption = partial(typer.Option, rich_help_panel="Images")
_BenchmarkOption = partial(typer.Option, rich_help_panel="Benchmark files")
_GraphVQAOption = partial(typer.Option, rich_help_panel="Graph VQA")


def prepare(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Files in any format of docs/formats.md.")
    ],
    output_directory: Annotated[Path, typer.Option("--out", help="The records directory to write.")],
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="List invalid examples in OUT.rejects.jsonl and continue.")
    ] = False,
    split: Annotated[
        Literal["all", "train", "val"], typer.Option(help="Write a part of a deterministic split by image.")
    ] = "all",
    validation_fraction: Annotated[
        float, typer.Option("--val-share", min=0, max=1, help="The fraction of images in the val split.")
    ] = 0.1,
    blank_cells: BlankCells = None,
    overwrite: Overwrite = False,
    ocr_language: OcrLanguage = None,
    images: Annotated[
        Path | None, _ImageOption(help="The image directory. The default is the input file's directory.")
    ] = None,
    objects: Annotated[bool, _ImageOption(help="Detect objects.")] = True,
    appearance: Annotated[
        bool, _ImageOption(help="Compute the appearance features that `paper` uses.")
    ] = False,
    cache: Annotated[
        Path | None, _ImageOption(help="A directory that caches the OCR and detector results across runs.")
    ] = None,
    rosetta: Annotated[
        list[Path] | None, _BenchmarkOption(help="TextVQA's OCR file. May be repeated.")
    ] = None,
    object_features: Annotated[
        Path | None, _BenchmarkOption(help="MMF's object features: a directory or an LMDB database.")
    ] = None,
    ocr_features: Annotated[
        Path | None, _BenchmarkOption(help="MMF's OCR features: a directory or an LMDB database.")
    ] = None,
    feature_source: Annotated[str, _BenchmarkOption(help="A name for the extractor of those features.")] = "",
    fasttext: Annotated[
        Path | None, _BenchmarkOption(help="A fastText .bin model for the OCR words.")
    ] = None,
    parse: Annotated[bool, _GraphVQAOption(help="Parse the questions with spaCy.")] = False,
    conllu: Annotated[Path | None, _GraphVQAOption(help="Read the parses from this CoNLL-U file.")] = None,
    scenes: Annotated[
        list[Path] | None, _GraphVQAOption(help="A scene directory of Abstract Scenes. May be repeated.")
    ] = None,
) -> None:
    """Convert examples, images, OCR output or a benchmark's files to TFRecords."""
    from data_tfrecord.dependency_parse import PARSE_FEATURE
    from data_tfrecord.errors import InputError
    from data_tfrecord.example import OBJECTS_FEATURE
    from data_tfrecord.preparation import prepare_records
    from data_tfrecord.readers import AuxiliaryPaths

    if (object_features or ocr_features) and not any(path.suffix.lower() == ".npy" for path in inputs):
        raise InputError("--object-features and --ocr-features require an MMF imdb (.npy) as INPUT")
    feature_flags = {
        OBJECTS_FEATURE: objects,
        "ocr_appearance": appearance,
        "object_appearance": appearance and objects,
        PARSE_FEATURE: parse,
    }
    records, summary = prepare_records(
        inputs,
        output_directory,
        auxiliary_paths=AuxiliaryPaths(
            rosetta=tuple(rosetta or ()),
            images=images,
            object_features=object_features,
            ocr_features=ocr_features,
            feature_source=feature_source,
            fasttext=fasttext,
            scenes=tuple(scenes or ()),
            conllu=conllu,
            image_cache=cache,
        ),
        features={name for name, is_enabled in feature_flags.items() if is_enabled},
        split=split,
        validation_fraction=validation_fraction,
        ocr_language=ocr_language,
        blank_cells=blank_cells,
        skip_invalid=skip_invalid,
        overwrite=overwrite,
    )
    _print_summary(records, summary, expects_appearance=appearance)


def _print_summary(records: Records, summary: PreparationSummary, *, expects_appearance: bool) -> None:
    from data_tfrecord.preparation import get_rejects_path

    feature_names = list(records.manifest.feature_widths)
    suffix = f", with {', '.join(feature_names)}" if feature_names else ""
    lines = [f"Wrote {summary.example_count:,} examples to {records.directory}{suffix}"]
    if summary.wordless_count == summary.example_count and not records.manifest.parsed:
        lines.append(
            "Warning: no example has a word to copy. Set 'ocr' or 'image', or pass --rosetta or --images"
        )
    if expects_appearance and not any(name.endswith("_appearance") for name in feature_names):
        lines.append("Warning: no example has an image for --appearance. Set 'image', or pass --images")
    if summary.unlabelled_count:
        lines.append(f"Skipped {summary.unlabelled_count:,} unlabelled questions")
    if summary.invalid_count:
        rejects_path = get_rejects_path(records.directory)
        lines.append(f"Skipped {summary.invalid_count:,} invalid examples, listed in {rejects_path}")
    print(*lines, sep="\n", file=sys.stderr)
