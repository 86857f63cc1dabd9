"""The Python calls that `benchmarks.release_comparison` times.

This file runs as a script under the interpreter of either version, so it imports nothing from `benchmarks`.
Before each round it waits for a line on stdin, and after each it prints a JSON line with the duration.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from data_tfrecord.fields import from_mapping

type Rounds = Sequence[Sequence[Any]]


def report_round(seconds: float, answers: Sequence[str] = ()) -> None:
    print(json.dumps({"seconds": seconds, "answers": answers}), file=sys.__stdout__, flush=True)


def wait_for_round() -> None:
    if not sys.stdin.readline():
        sys.exit("stdin was closed before the last round")


def run_rounds(rounds: Rounds, answer_request: Callable[[Any], Iterable[Any]]) -> None:
    """Report the median duration of `answer_request` over the requests of each round."""
    for requests in rounds:
        wait_for_round()
        durations, answers = [], []
        for request in requests:
            start_time = time.perf_counter()
            answers += list(answer_request(request))
            durations.append(time.perf_counter() - start_time)
        if errors := [answer.error for answer in answers if answer.error]:
            raise RuntimeError(f"The model rejected a request: {errors[0]}")
        report_round(statistics.median(durations), [answer.answer for answer in answers])


def answer_photos(model: str, rounds: Rounds) -> None:
    from ssgn_tf.pipeline import load_pipeline

    with load_pipeline(model) as pipeline:
        run_rounds(rounds, lambda request: pipeline(request["image"], [request["question"]]))


def answer_photos_in_release(model: str, rounds: Rounds) -> None:
    """Make the calls that `ssgn ask` and `ssgn ui` make in version 0.1.0."""
    from ssgn_tf.answerers import open_model
    from ssgn_tf.asking import completion_for, question_draft

    with open_model(model) as answerer:
        read_photo = completion_for(answerer, None)

        def answer_request(request: dict[str, str]) -> Iterable[Any]:
            return answerer.answer([read_photo(question_draft(Path(request["image"]), request["question"]))])

        run_rounds(rounds, answer_request)


def answer_fields(model: str, rounds: Rounds) -> None:
    from ssgn_tf.pipeline import load_pipeline

    with load_pipeline(model) as pipeline:

        def answer_request(rows: list[dict[str, Any]]) -> Iterable[Any]:
            layout = {key: rows[0][key] for key in ("ocr", "width", "height")}
            return pipeline(question=[row["question"] for row in rows], **layout)

        run_rounds(rounds, answer_request)


def answer_fields_in_release(model: str, rounds: Rounds) -> None:
    """Answer the questions of a page in one batch, as `ssgn predict` does in version 0.1.0."""
    from ssgn_tf.answerers import open_model

    with open_model(model) as answerer:
        run_rounds(rounds, lambda rows: answerer.answer(map(from_mapping, rows)))


def answer_over_grpc(url: str, rounds: Rounds) -> None:
    from serving.client import Client

    with Client.from_url(url) as client:
        examples = [list(map(from_mapping, rows)) for rows in rounds]
        run_rounds(examples, lambda example: client.answer([example]))


def train_steps(config_name: str, rounds: Rounds) -> None:
    """Run `fit` on the examples of all `rounds`, with one step for each round."""
    import keras

    from data_tfrecord.records import write_records
    from ssgn_tf.config_files import load_ssgn_config
    from ssgn_tf.tasks import SSGN

    class StepTimer(keras.callbacks.Callback):
        def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
            wait_for_round()
            self.start_time = time.perf_counter()

        def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
            report_round(time.perf_counter() - self.start_time)

    config = load_ssgn_config(config_name, [f"train.batch_size={len(rounds[0])}"], len(rounds))
    with tempfile.TemporaryDirectory() as directory:
        records = write_records((from_mapping(row) for rows in rounds for row in rows), directory)
        model = SSGN.for_data(config, records.examples)
        model.compile()
        model.fit(model.dataset([records]), shuffle=False, verbose=0, callbacks=[StepTimer()])


def main() -> None:
    functions = (
        answer_photos,
        answer_photos_in_release,
        answer_fields,
        answer_fields_in_release,
        answer_over_grpc,
        train_steps,
    )
    jobs = {function.__name__: function for function in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("model", help="A MODEL, or the name of a config for `train_steps`.")
    parser.add_argument("rounds_path", type=Path, help="A JSON file with the list of requests of each round.")
    arguments = parser.parse_args()
    with redirect_stdout(sys.stderr):
        jobs[arguments.job](arguments.model, json.loads(arguments.rounds_path.read_text()))


if __name__ == "__main__":
    main()
