"""`ssgn tour`."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from data_tfrecord.storage import atomic
from ssgn_tf.cli.demo import reset_demo_directory, serve_export, write_report
from ssgn_tf.presets import DEFAULT_PRESET, is_preset


def tour(
    model: Annotated[
        str, typer.Argument(help="`default`, a run directory or a .keras file.")
    ] = DEFAULT_PRESET,
    output_directory: Annotated[
        Path, typer.Option("--out", help="The directory for the images, the export and the report.")
    ] = Path("build/tour"),
) -> None:
    """Draw a receipt, a form and a sign, answer questions about them over gRPC, and write a report."""
    from data_tfrecord.example import Example
    from ssgn_tf.cli.tour_images import draw_tour_images
    from ssgn_tf.pipeline.prefetch import prefetch_pages

    reset_demo_directory(output_directory, "tour", ("model",))
    expected_answers = {}
    for filename, image, answers in draw_tour_images():
        with atomic.write_atomically(output_directory / filename) as temporary_path:
            image.save(temporary_path)
        expected_answers[output_directory / filename] = answers
    print(f"Exporting {model}", file=sys.stderr)
    with prefetch_pages(expected_answers):
        print("Exported", _export_model(model, output_directory / "model"), file=sys.stderr)

    examples: list[Example] = []
    with serve_export(output_directory / "model", model) as pipeline:
        for path, answers in expected_answers.items():
            print(f"{path}, answered over gRPC:")
            pages = pipeline.read_pages(path)
            for prediction in pipeline.answer_pages(pages, list(answers)):
                expected_answer = answers[prediction.question]
                print(
                    f"  {prediction.question:36} {prediction.answer or '(no answer)':22} "
                    f"{prediction.confidence:.2f}  (expected: {expected_answer or 'no answer'})"
                )
                (example,) = pipeline.build_examples(pages, prediction.question)
                examples.append(replace(example, question_id=len(examples) + 1, answers=(expected_answer,)))
        write_report(pipeline, examples, output_directory / "report.html")


def _export_model(model: str, base_path: Path) -> Path:
    """Publish MODEL under `base_path`. The shipped model is copied from the user's cache."""
    from serving.saved_model.repository import get_latest_version, publish_version
    from ssgn_tf.presets.cached_export import open_preset_export

    if not is_preset(model):
        from ssgn_tf.runs import load_model

        return load_model(model).export(base_path)
    with open_preset_export(model) as cached_base_path:

        def copy_version(directory: Path) -> None:
            shutil.copytree(get_latest_version(cached_base_path), directory)

        return publish_version(base_path, copy_version)
