"""The jobs of `benchmarks.speed` for the `paper` config. Each runs in its own process and prints JSON."""

import argparse
import json
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks.paper_examples import (
    ANSWER_VOCABULARY_SIZE,
    MAX_QUESTION_LENGTH,
    MAX_STEP_COUNT,
    MAX_WORD_COUNT,
    TYPICAL_QUESTION_LENGTH,
    TYPICAL_STEP_COUNT,
    WORDPIECE_VOCABULARY_SIZE,
    generate_typical_examples,
)
from benchmarks.timing import (
    get_peak_memory_mib,
    measure_interleaved,
    measure_median_seconds,
    measure_seconds,
    run_command,
)
from data_tfrecord.example import Example
from data_tfrecord.storage.temporary import create_temporary_directory
from data_tfrecord.synthetic.features import generate_random_example
from ssgn_tf.cli.tensorflow_import import import_tensorflow
from ssgn_tf.config_files import load_ssgn_config

if TYPE_CHECKING:
    from serving.saved_model.servable import Servable
    from ssgn_tf.tasks import SSGN

HIDDEN_DIM = 768
MAX_LENGTH_QUESTION = "what is the brand of this camera " * 4
TRAIN_BATCH_SIZE = 8


def build_paper_model(*overrides: str) -> SSGN:
    """Build the `paper` model with random weights and vocabularies of the published sizes."""
    from ssgn_tf.models.ssgn.vocabulary import SPECIAL_WORDS, SSGNVocabulary
    from ssgn_tf.preprocessing.word_pieces import build_wordpiece_vocabulary
    from ssgn_tf.tasks import SSGN

    tokens = build_wordpiece_vocabulary([generate_random_example(0).question] * 2, 100)
    vocabulary = SSGNVocabulary(
        word_pieces=tokens
        + tuple(f"piece{index}" for index in range(WORDPIECE_VOCABULARY_SIZE - len(tokens))),
        answer_words=tuple(f"word{index}" for index in range(ANSWER_VOCABULARY_SIZE - len(SPECIAL_WORDS))),
    )
    return SSGN(load_ssgn_config("paper", overrides), vocabulary)


def export_models(directory: Path) -> None:
    """Export models that always decode `answers.max_steps` steps, because their end token is suppressed."""
    from ssgn_tf.models.ssgn.vocabulary import END

    for name, step_count in (("full", MAX_STEP_COUNT), ("typical", TYPICAL_STEP_COUNT)):
        model = build_paper_model(f"answers.max_steps={step_count}")
        bias = model.network.decoder.word_bias.numpy()
        bias[END] = -1e4
        model.network.decoder.word_bias.assign(bias)
        model.export(directory / name)


def create_timer(
    servable: Servable, examples: Sequence[Example], batch_size: int, step_count: int
) -> Callable[[], float]:
    """Warm up `servable`, and return a function that measures the seconds to answer all `examples`."""
    from data_tfrecord.batch import to_arrays

    feature_dims = load_ssgn_config("paper").feature_dims
    batches = [to_arrays(batch, feature_dims) for batch in batched(examples, batch_size, strict=True)]

    def answer_batches() -> None:
        for batch in batches:
            answers = servable.run("serving_default", batch)["answer"]
            if any(len(answer.split()) != step_count for answer in answers):
                raise RuntimeError(f"Expected answers of {step_count} words. Received: {answers}")

    answer_batches()
    return partial(measure_seconds, answer_batches)


def measure_baseline(python: Path, job: str, batch_size: int, repeat_count: int) -> dict[str, float]:
    """Run a job of `benchmarks.eager_ssgn` with the interpreter `python`, and return its measurements."""
    options = "--batch", batch_size, "--repeats", repeat_count
    return json.loads(run_command(python, "-m", "benchmarks.eager_ssgn", job, *options))


def measure_inference(directory: Path, dataset_path: Path | None, baseline_python: Path) -> dict[str, Any]:
    """Measure the exports in `directory` and the baseline, at batch sizes 1 and 16."""
    from serving.saved_model.servable import Servable

    def measure_baseline_rate(batch_size: int) -> float:
        return measure_baseline(baseline_python, "infer", batch_size, 1)["examples_per_second"]

    typical_model, full_model = (Servable(directory / name / "1") for name in ("typical", "full"))
    latency_examples = generate_typical_examples(dataset_path, 16)
    throughput_examples = generate_typical_examples(dataset_path, 32)
    full_examples = [
        replace(generate_random_example(seed, word_count=MAX_WORD_COUNT), question=MAX_LENGTH_QUESTION)
        for seed in range(4)
    ]
    # The baseline pads every input, so its rate is the same for typical and full examples.
    latency = measure_interleaved(
        3,
        baseline=partial(measure_baseline_rate, 1),
        typical=create_timer(typical_model, latency_examples, 1, TYPICAL_STEP_COUNT),
        full=create_timer(full_model, full_examples, 1, MAX_STEP_COUNT),
        matmul=measure_matmul_rate,
    )
    throughput = {"baseline": measure_baseline_rate(16)} | measure_interleaved(
        3,
        typical=create_timer(typical_model, throughput_examples, 16, TYPICAL_STEP_COUNT),
        matmul=measure_matmul_rate,
    )

    def build_row(
        measurements: dict[str, float], model_name: str, examples: Sequence[Example], *lengths: int
    ) -> dict[str, Any]:
        flop_count = sum(count_flops(example, *lengths) for example in examples)
        return {
            "baseline": {"examples_per_second": measurements["baseline"]},
            "ssgn_tf": _compute_rates(
                len(examples), flop_count, measurements[model_name], measurements["matmul"]
            ),
        }

    return {
        "rows": {
            "latency": build_row(latency, "typical", latency_examples),
            "throughput": build_row(throughput, "typical", throughput_examples),
            "full": build_row(latency, "full", full_examples, MAX_QUESTION_LENGTH, MAX_STEP_COUNT),
        },
    }


def measure_training(examples: Sequence[Example], epoch_count: int = 4) -> dict[str, Any]:
    """Measure the rate, the peak memory and the loss per epoch of `fit` on `examples`."""
    import keras

    from data_tfrecord.records import write_records

    steps_per_epoch = len(examples) // TRAIN_BATCH_SIZE
    model = build_paper_model(
        f"train.batch_size={TRAIN_BATCH_SIZE}", f"train.steps={epoch_count * steps_per_epoch}"
    )
    model.compile()
    end_times: list[float] = []
    timer = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: end_times.append(time.perf_counter()))
    with create_temporary_directory() as directory:
        dataset = model.dataset([write_records(examples, directory)])
        history = model.fit(
            dataset,
            steps_per_epoch=steps_per_epoch,
            epochs=epoch_count,
            shuffle=False,
            verbose=0,
            callbacks=[timer],
        )
    measurements = {"peak_mib": get_peak_memory_mib(), "losses": history.history["loss"]}
    epoch_seconds = (end_times[-1] - end_times[0]) / (epoch_count - 1)  # The first epoch includes tracing.
    flop_count = 3 * sum(map(count_flops, examples))  # The backward pass costs twice the forward pass.
    return measurements | _compute_rates(len(examples), flop_count, epoch_seconds, measure_matmul_rate())


def measure_input_pipeline(examples: Sequence[Example], batch_count: int = 16) -> dict[str, float]:
    """Measure the rate of the tf.data pipeline from records to training batches of the paper's size."""
    from data_tfrecord.records import write_records

    model = build_paper_model()
    with create_temporary_directory() as directory:
        batches = iter(model.dataset([write_records(examples, directory)]))

        def read_batches() -> None:
            for _ in range(batch_count):
                next(batches)

        seconds = measure_median_seconds(read_batches, 1)
    return {"examples_per_second": batch_count * model.config.train.batch_size / seconds}


def _compute_rates(
    example_count: int, flop_count: float, seconds: float, matmul_rate: float
) -> dict[str, float]:
    return {
        "examples_per_second": example_count / seconds,
        "matmul_utilization": flop_count / seconds / matmul_rate,
    }


def count_flops(
    example: Example, question_length: int = TYPICAL_QUESTION_LENGTH, step_count: int = TYPICAL_STEP_COUNT
) -> float:
    """Count the floating-point operations in the `HIDDEN_DIM`-sized matrix products of a forward pass."""
    object_count, word_count = len(example.objects), min(len(example.ocr), MAX_WORD_COUNT)
    node_count, dense_cost = question_length + object_count + word_count, HIDDEN_DIM * HIDDEN_DIM

    def count_block_flops(query_count: int, key_count: int, context_length: int) -> int:
        return (10 * query_count + 2 * key_count) * dense_cost + 2 * query_count * context_length * HIDDEN_DIM

    full_block = count_block_flops(node_count, node_count, node_count)
    embeddings = (object_count * 2048 + word_count * (2048 + 604 + 300)) * HIDDEN_DIM
    encoders = 3 * count_block_flops(question_length, question_length, question_length) + 2 * full_block
    graphs = 4 * (object_count + word_count) * dense_cost + (object_count + word_count) ** 2 * HIDDEN_DIM
    prefix = (node_count + word_count) * dense_cost + 3 * full_block
    prefix += count_block_flops(word_count, node_count, node_count)
    decoding_step = (
        4 * count_block_flops(1, 1, node_count) + 2 * dense_cost + ANSWER_VOCABULARY_SIZE * HIDDEN_DIM
    )
    return 2.0 * (embeddings + encoders + graphs + prefix + step_count * decoding_step)


def measure_matmul_rate() -> float:
    """Return TensorFlow's floating-point operations per second on a 2,000 x 2,000 matrix product.

    With 2,048 columns, the rows map to the same cache sets, which halves the rate on some processors.
    """
    import tensorflow as tf

    matrix = tf.random.normal([2000, 2000])
    return 2 * 2000**3 / measure_median_seconds(lambda: tf.matmul(matrix, matrix), 5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["export", "infer", "train", "input"])
    parser.add_argument("directory", type=Path, help="The directory of the exports.")
    parser.add_argument("--dataset", type=Path, help="Examples with a typical distribution of word counts.")
    parser.add_argument(
        "--python", type=Path, default=sys.executable, help="An interpreter that has PyTorch."
    )
    arguments = parser.parse_args()
    import_tensorflow()
    jobs: dict[str, Callable[[], object]] = {
        "export": lambda: export_models(arguments.directory),
        "infer": lambda: measure_inference(arguments.directory, arguments.dataset, arguments.python),
        "train": lambda: measure_training(generate_typical_examples(arguments.dataset, 16)),
        "input": lambda: measure_input_pipeline(generate_typical_examples(arguments.dataset, 1024)),
    }
    print(json.dumps(jobs[arguments.job]()))


if __name__ == "__main__":
    main()
