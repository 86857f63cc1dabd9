"""`ssgn pretrain`: train on questions that are generated from layouts."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import tensorflow as tf

from data_tfrecord.errors import InputError
from data_tfrecord.readers import read_examples
from data_tfrecord.records import write_records
from data_tfrecord.storage.temporary import create_temporary_directory
from data_tfrecord.synthetic.layout_questions import generate_layout_questions
from ssgn_tf.models.ssgn.config import SSGNConfig
from ssgn_tf.runs import RunManifest
from ssgn_tf.training.trainer import train


def pretrain(
    config: SSGNConfig,
    layout_paths: Sequence[Path],
    run_directory: Path,
    *,
    strategy: tf.distribute.Strategy | None = None,
    ocr_language: str | None = None,
) -> RunManifest | None:
    """Generate questions about the words and objects in `layout_paths`, and call `train` on them.

    Any questions in the data are ignored. The other arguments and the result are those of `train`.
    """
    # One call per path, because the `question_id` values of two records directories may collide.
    layouts = chain.from_iterable(
        read_examples([path], (), config.features, blank_cells="unlabelled", ocr_language=ocr_language)
        for path in layout_paths
    )
    questions = generate_layout_questions(layouts, config.seed)
    first_question = next(questions, None)
    if first_question is None:
        raise InputError(
            f"{', '.join(map(str, layout_paths))}: no layout has two words with boxes to ask about"
        )
    with create_temporary_directory() as temporary_directory:
        records_directory = temporary_directory / "questions"
        write_records(chain([first_question], questions), records_directory)
        return train(config, [records_directory], None, run_directory, strategy=strategy)
