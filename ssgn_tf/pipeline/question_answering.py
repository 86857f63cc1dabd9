"""The pipeline that the command line, the UI and the HTTP endpoint call."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import batched, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

from data_tfrecord.batch import get_batch_spec
from data_tfrecord.errors import InputError
from data_tfrecord.example import OBJECTS_FEATURE, Example
from serving.answers import Answer, ExampleOutputs, run_examples
from serving.model_info import MIN_CALIBRATION_COUNT, ModelInfo, fetch_model_info
from serving.protocol.signatures import DEFAULT_SIGNATURE, EXAMPLES_SIGNATURE, Signatures
from serving.protocol.tensors import Arrays
from ssgn_tf.pipeline.input_reader import ImageInput, InputReader, OcrInput
from ssgn_tf.pipeline.prediction import (
    PageAnswer,
    Prediction,
    build_prediction,
    select_best_page,
)

if TYPE_CHECKING:
    from ssgn_tf.tasks import AnyTask

type RunSignature = Callable[[str, Mapping[str, Any]], Arrays]

_EXPLAIN_SIGNATURE = "explain_examples"


class QuestionAnsweringPipeline:
    """Answers questions about an image, a PDF or given words. `load_pipeline` creates one.

    A pipeline may be called from several threads. As a context manager, it closes its server connection.

    Args:
        name: The model's name in messages and reports.
        input_names: The inputs of the model's `serving_default` signature.
        signature_names: The signatures that the model has.
        run_signature: Runs a signature by name, with NumPy inputs and outputs.
        ocr_language: The language of the text in the images.
        fasttext: The fastText `.bin` file, for a model that requires one.

    Attributes:
        name: The constructor's `name`.
        resources: The `ExitStack` that `close` unwinds.
    """

    def __init__(
        self,
        name: str,
        input_names: Collection[str],
        signature_names: Collection[str],
        run_signature: RunSignature,
        *,
        ocr_language: str | None = None,
        fasttext: Path | str | None = None,
    ) -> None:
        self.name = name
        self.resources = ExitStack()
        self._input_names = frozenset(input_names)
        self._signature_names = frozenset(signature_names)
        self._run_signature = run_signature
        self._ocr_language = ocr_language
        self._fasttext = Path(fasttext) if fasttext else None

    @classmethod
    def from_model(cls, model: AnyTask, name: str = "model", **options: Any) -> Self:
        """Wrap an `SSGN` or `GraphVQA` model in this process. `options` are the constructor's keywords."""
        signatures = model.signatures
        return cls(name, signatures.spec, signatures.functions, signatures.run, **options)

    @classmethod
    def from_runner(cls, name: str, signatures: Signatures, run: RunSignature, **options: Any) -> Self:
        """Wrap an export or a server, given its `SignatureDef`s by name and a function that runs them."""
        if not signatures.keys() >= {DEFAULT_SIGNATURE, EXAMPLES_SIGNATURE}:
            raise InputError(f"{name}: not a model of ssgn-tf. Its signatures are: {', '.join(signatures)}")
        return cls(name, signatures[DEFAULT_SIGNATURE].inputs, signatures, run, **options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection to the server, if there is one."""
        self.resources.close()

    @cached_property
    def info(self) -> ModelInfo:
        """The model's fields, metric and calibration count, and whether it uses the object detector."""
        return fetch_model_info(self._signature_names, self._run_signature)

    @property
    def features(self) -> set[str]:
        """The `features` argument of `read_examples` for this model."""
        extra_inputs = set(self._input_names) - set(get_batch_spec({}))
        return extra_inputs | ({OBJECTS_FEATURE} if self.info.detect_objects else set())

    @property
    def calibration_warning(self) -> str:
        """Why the confidence is unreliable, or an empty string."""
        count = self.info.calibration_count
        if count is None or count >= MIN_CALIBRATION_COUNT:
            return ""
        return (
            f"the confidence is unreliable: it was calibrated on {count} questions, "
            f"and at least {MIN_CALIBRATION_COUNT} are required"
        )

    @overload
    def __call__(self, image: ImageInput | None, question: str, **options: Any) -> Prediction: ...
    @overload
    def __call__(self, *, question: str, **options: Any) -> Prediction: ...
    @overload
    def __call__(
        self, image: ImageInput | None = None, question: Sequence[str] = (), **options: Any
    ) -> list[Prediction]: ...
    def __call__(
        self, image: ImageInput | None = None, question: str | Sequence[str] = (), **options: Any
    ) -> Prediction | list[Prediction]:
        """Answer one question or several. The image is read once.

        Args:
            image: A path, the bytes of an image or PDF file, or a PIL image.
            question: A question, or a list of questions.
            **options: `ocr`, `page`, `width`, `height` and `name`, as for `read_pages`.

        Returns:
            A `Prediction`, or a list of them if `question` is a list. A multi-page file is answered from
            its best page.

        Raises:
            InputError: If a question is empty, or the image or the words cannot be read.
            OperationError: If the model's server fails or is unavailable.
        """
        questions = [question] if isinstance(question, str) else list(question)
        validate_questions(questions)
        predictions = self.answer_pages(self.read_pages(image, **options), questions)
        return predictions[0] if isinstance(question, str) else predictions

    def read_pages(
        self,
        image: ImageInput | None = None,
        *,
        ocr: OcrInput | None = None,
        page: int | None = None,
        width: int | None = None,
        height: int | None = None,
        name: str | None = None,
    ) -> list[Example]:
        """Read the words, objects and features that the model requires, without running the model.

        Args:
            image: A path, the bytes of an image or PDF file, or a PIL image (its current frame).
            ocr: Words to use instead of running OCR: a list of strings or of `{"text", "box"}` mappings, or
                the path of an OCR service's output.
            page: The only page to read, from 1. By default, all pages are read.
            width: The image width in pixels. It is required if `ocr` has boxes and `image` is None.
            height: The image height in pixels, likewise.
            name: The file's name in error messages. The default is the path of `image`.

        Returns:
            One example for each page, without a question.
        """
        return self._input_reader.read_pages(image, ocr=ocr, page=page, width=width, height=height, name=name)

    def build_examples(self, pages: Iterable[Example], question: str) -> list[Example]:
        """Return the model's input for `question` on each of the `pages` from `read_pages`."""
        validate_questions([question])
        return [self._input_reader.add_question(page, question) for page in pages]

    def answer_pages(self, pages: Sequence[Example], questions: Sequence[str]) -> list[Prediction]:
        """Answer each of `questions` from the best of the `pages` that `read_pages` returned."""
        examples = (example for question in questions for example in self.build_examples(pages, question))
        page_answers = self._answer_each_page(examples, batch_size=16)
        return [build_prediction(group) for group in batched(page_answers, len(pages), strict=True)]

    def answer_examples(self, examples: Iterable[Example], batch_size: int = 16) -> Iterator[Answer]:
        """Yield an `Answer` for each example, in input order. `batch_size` does not change the answers."""
        return self._run_examples(EXAMPLES_SIGNATURE, Answer.from_outputs, examples, batch_size)

    def answer_questions(self, examples: Iterable[Example], batch_size: int = 16) -> Iterator[PageAnswer]:
        """Yield the best page of each question, for `read_examples(..., page_selection="all")`."""
        page_answers = self._answer_each_page(examples, batch_size)
        for _, group in groupby(page_answers, lambda page_answer: page_answer.example.question_id):
            yield select_best_page(list(group))

    def explain_examples[T](
        self,
        examples: Iterable[Example],
        parse_outputs: Callable[[Example, ExampleOutputs], T],
        batch_size: int = 16,
    ) -> Iterator[T]:
        """Yield `parse_outputs(example, outputs)` for each example's outputs of the explain signature.

        The outputs are quadratic in the word count, so only the results of `parse_outputs` are retained.
        """
        self.validate_explain_support()
        return self._run_examples(_EXPLAIN_SIGNATURE, parse_outputs, examples, batch_size)

    def validate_explain_support(self) -> None:
        """Raise `InputError` if the model has no explain signature."""
        if _EXPLAIN_SIGNATURE not in self._signature_names:
            raise InputError(f"{self.name}: this export has no explain signature; export its run again")

    @cached_property
    def _input_reader(self) -> InputReader:
        return InputReader(self.features, ocr_language=self._ocr_language, fasttext=self._fasttext)

    def _answer_each_page(self, examples: Iterable[Example], batch_size: int) -> Iterator[PageAnswer]:
        def parse_outputs(example: Example, outputs: ExampleOutputs) -> PageAnswer:
            return PageAnswer(example, Answer.from_outputs(example, outputs))

        return self._run_examples(EXAMPLES_SIGNATURE, parse_outputs, examples, batch_size)

    def _run_examples[T](
        self,
        signature: str,
        parse_outputs: Callable[[Example, ExampleOutputs], T],
        examples: Iterable[Example],
        batch_size: int,
    ) -> Iterator[T]:
        def run_batch(serialized_examples: Sequence[bytes]) -> Arrays:
            return self._run_signature(signature, {"examples": serialized_examples})

        return run_examples(run_batch, parse_outputs, examples, batch_size)


def validate_questions(questions: Sequence[object]) -> None:
    """Raise `InputError` unless `questions` holds at least one question and none is blank."""
    if not questions:
        raise InputError("'question' is missing")
    for question in questions:
        if not isinstance(question, str) or not question.strip():
            raise InputError(f"'question' is missing or is not text. Received: question={question!r}")
