"""`ssgn ask`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from data_tfrecord.errors import InputError
from ssgn_tf.cli.options import MODEL_HELP, AsJson, FastText, OcrLanguage, print_warning
from ssgn_tf.cli.tensorflow_import import import_tensorflow, run_functions_eagerly
from ssgn_tf.presets import DEFAULT_PRESET

if TYPE_CHECKING:
    from ssgn_tf.pipeline import Prediction


def ask(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="[MODEL] FILE QUESTION",
            help=f"FILE is an image or a PDF, and QUESTION is in quotes. MODEL is {MODEL_HELP}",
        ),
    ],
    ocr: Annotated[Path | None, typer.Option(help="Take the words from this OCR output.")] = None,
    page: Annotated[int | None, typer.Option(min=1, help="Read only this page of a multi-page file.")] = None,
    ocr_language: OcrLanguage = None,
    fasttext: FastText = None,
    as_json: AsJson = False,
) -> None:
    """Answer one question about an image or a PDF, and show the words that the answer was copied from."""
    from data_tfrecord.extractors.image_decoding import get_image_size
    from data_tfrecord.readers.unread_text import format_unread_text_warning
    from ssgn_tf.pipeline.prefetch import prefetch_pages

    if len(arguments) not in (2, 3):
        raise InputError(f"expected [MODEL] FILE QUESTION, with QUESTION in quotes. Received: {arguments}")
    model, filename, question = [DEFAULT_PRESET, *arguments][-3:]
    image_path = Path(filename)
    get_image_size(image_path, page or 1)  # Invalid input is reported before the model loads.

    with prefetch_pages([] if ocr else [image_path], page=page, ocr_language=ocr_language):
        import_tensorflow()
        from ssgn_tf.pipeline import load_pipeline
        from ssgn_tf.pipeline.question_answering import validate_questions

        validate_questions([question])
        pipeline = load_pipeline(model, ocr_language=ocr_language, fasttext=fasttext)
    with pipeline:
        pages = pipeline.read_pages(image_path, ocr=ocr, page=page)
        with run_functions_eagerly():
            (prediction,) = pipeline.answer_pages(pages, [question])
    if prediction.error:
        raise InputError(f"{image_path}: {prediction.error}")

    if as_json:
        _print_json(prediction)
    else:
        _print_text(prediction, show_page=len(pages) > 1 or page is not None)
    if prediction.has_much_unread_text:
        print_warning(format_unread_text_warning(filename))
    print_warning(pipeline.calibration_warning)


def _print_json(prediction: Prediction) -> None:
    values = prediction.to_dict()
    values["copied"], values["words_read"] = values.pop("words"), values.pop("word_count")
    del values["error"]
    print(json.dumps(values))


def _print_text(prediction: Prediction, show_page: bool) -> None:
    print(prediction.answer or "(no answer)")
    print(f"confidence: {prediction.confidence:.2f}{_describe_truncation(prediction)}")
    if show_page and prediction.page:
        print(f"page: {prediction.page}")
    for word in prediction.words:
        print(f"copied: {word.text} at {list(word.box)}")
    if not prediction.words:
        print(f"copied: none of the {prediction.word_count} words read")


def _describe_truncation(prediction: Prediction) -> str:
    if not prediction.truncated:
        return ""
    if prediction.input_truncated is None:
        return " (an input cap or the step limit was reached)"
    if prediction.input_truncated:
        return " (an input cap was reached, so the model received only part of the input)"
    return " (the answer was truncated at the step limit)"
