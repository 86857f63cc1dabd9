"""The percentage of questions whose answer a model can generate."""

from collections.abc import Iterable

import tensorflow as tf

from data_tfrecord.errors import InputError
from data_tfrecord.example import Example
from ssgn_tf.preprocessing.batching import SERIALIZED_SIGNATURE, iter_serialized_batches
from ssgn_tf.tasks import AnyTask


def compute_answer_coverage(
    model: AnyTask, examples: Iterable[Example], *, for_prediction: bool = False
) -> float:
    """Compute the percentage of `examples` with an answer that `model` can copy or take from its vocabulary.

    Raises:
        InputError: If the model's preprocessor rejects an example. With `for_prediction`, the limits of a
            prediction apply too.
    """

    @tf.function(input_signature=SERIALIZED_SIGNATURE, autograph=False)
    def compute_answerable_mask(serialized: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return model.compute_answerable_mask(
            model.preprocessor.parse(serialized), for_prediction=for_prediction
        )

    answerable_count = example_count = 0
    for batch, serialized in iter_serialized_batches(examples):
        is_answerable, errors = compute_answerable_mask(serialized)
        for example, error in zip(batch, errors.numpy(), strict=True):
            if error:
                raise InputError(f"question_id {example.question_id}: {error.decode()}")
        answerable_count += int(is_answerable.numpy().sum())
        example_count += len(batch)
    return 100 * answerable_count / example_count
