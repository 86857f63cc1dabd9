"""A tf.data stream of training batches whose order depends only on the seed and the step."""

from collections.abc import Collection, Sequence

import tensorflow as tf

from data_tfrecord.batch import compute_group_indices
from data_tfrecord.records import MORE_QUESTIONS_KEY, Records

_SHUFFLE_BUFFER_BYTES = 256 << 20
_BATCHES_PER_BUCKET = 8
_INTERLEAVE_CYCLE_LENGTH = 8

# `Dataset.shuffle` would make the order depend on TensorFlow's global seed.
_shuffle = tf.random.experimental.stateless_shuffle


def build_shuffled_batches(
    sources: Sequence[Records],
    batch_size: int,
    seed: int,
    *,
    first_step: int = 0,
    skip_images: Collection[str] = (),
    example_count: int | None = None,
    group_by_image: bool = False,
) -> tf.data.Dataset:
    """Build an infinite dataset of batches, reshuffled in each epoch.

    Examples are bucketed by serialized length to reduce padding. The remainder of each epoch
    (`example_count % batch_size`) is dropped. Examples with the same `group_id` are adjacent.

    Args:
        sources: The records to read.
        batch_size: The number of examples in a batch. It is reduced to `example_count` if that is smaller.
        seed: The shuffle seed.
        first_step: The step of the first batch, for resuming a run.
        skip_images: The `image_id` values to exclude.
        example_count: The number of examples after the exclusion. Required with `skip_images`.
        group_by_image: Whether examples with the same `image_id` are adjacent instead.

    Returns:
        A dataset of `(step, serialized)`, where `serialized` holds `tf.train.Example`s of shape
        `(batch_size,)`.
    """
    total_count = sum(map(len, sources))
    example_count = total_count if example_count is None else example_count
    batch_size = min(batch_size, example_count)
    steps_per_epoch = example_count // batch_size
    paths = tf.constant([str(path) for records in sources for path in records.paths])
    total_bytes = sum(shard.size for records in sources for shard in records.manifest.shards)
    batches_per_buffer = _SHUFFLE_BUFFER_BYTES * total_count // total_bytes // batch_size
    buffer_size = batch_size * max(min(batches_per_buffer, steps_per_epoch + 1), 1)
    # A table cannot be empty, and no UTF-8 id equals the placeholder byte.
    skipped_ids = [b"\xff", *(image_id.encode() for image_id in skip_images)]
    skip_table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(skipped_ids, [1] * len(skipped_ids)), 0
    )

    def expand_record(record: tf.Tensor) -> tf.Tensor:
        spec = {
            MORE_QUESTIONS_KEY: tf.io.FixedLenSequenceFeature([], tf.string, allow_missing=True),
            "image_id": tf.io.FixedLenFeature([], tf.string),
        }
        fields = tf.io.parse_single_example(record, spec)
        suffixes = tf.concat([[""], fields[MORE_QUESTIONS_KEY]], 0)
        question_count = tf.where(skip_table.lookup(fields["image_id"]) == 1, 0, tf.size(suffixes))
        return tf.strings.join([record, suffixes[:question_count]])

    def build_epoch(epoch_index: tf.Tensor) -> tf.data.Dataset:
        epoch_seed = tf.stack([tf.constant(seed, tf.int64), epoch_index])
        shards = tf.data.Dataset.from_tensor_slices(_shuffle(paths, epoch_seed))
        # A read buffer would copy each record once more, and a record with features is about a megabyte.
        records = shards.interleave(
            lambda path: tf.data.TFRecordDataset(path, buffer_size=0), cycle_length=_INTERLEAVE_CYCLE_LENGTH
        )
        buffers = records.map(expand_record).unbatch().batch(buffer_size).enumerate()

        def shuffle_buffer(index: tf.Tensor, serialized: tf.Tensor) -> tf.Tensor:
            group_indices = (_group_by_image if group_by_image else _group_by_id)(serialized, batch_size)
            buffer_seed = tf.random.fold_in(epoch_seed, index)
            return _shuffle_into_batches(serialized, group_indices, batch_size, buffer_seed)

        return buffers.map(shuffle_buffer).unbatch()

    first_epoch, step_offset = divmod(first_step, steps_per_epoch)
    return tf.data.Dataset.counter(first_epoch).flat_map(build_epoch).skip(step_offset).enumerate(first_step)


def _group_by_id(serialized: tf.Tensor, batch_size: int) -> tf.Tensor:
    """A group larger than a batch is split into single rows, or its rows would never be shuffled."""
    group_indices = compute_group_indices(serialized)
    fits_batch = tf.gather(tf.math.bincount(group_indices), group_indices) <= batch_size
    return tf.unique(tf.where(fits_batch, group_indices, -1 - tf.range(tf.size(group_indices)))).idx


def _group_by_image(serialized: tf.Tensor, batch_size: int) -> tf.Tensor:
    """Split the rows of each `image_id` into groups of at most `batch_size`."""
    image_indices = compute_group_indices(serialized, "image_id")
    first_ranks = tf.cumsum(tf.math.bincount(image_indices), exclusive=True)
    ranks = tf.math.invert_permutation(tf.argsort(image_indices, stable=True))
    return tf.unique(ranks - (ranks - tf.gather(first_ranks, image_indices)) % batch_size).idx


def _shuffle_into_batches(
    serialized: tf.Tensor, group_indices: tf.Tensor, batch_size: int, seed: tf.Tensor
) -> tf.Tensor:
    """Shuffle `serialized` `(buffer_size,)` by group into `(buffer_size // batch_size, batch_size)`."""
    seeds = tf.random.split(seed)
    group_count = tf.reduce_max(group_indices) + 1
    group_ranks = tf.math.invert_permutation(_shuffle(tf.range(group_count), seeds[0]))
    order = tf.argsort(tf.gather(group_ranks, group_indices), stable=True)
    order = order[: tf.size(order) // batch_size * batch_size]
    group_lengths = tf.math.unsorted_segment_max(tf.strings.length(serialized), group_indices, group_count)
    lengths = tf.cast(tf.gather(tf.gather(group_lengths, group_indices), order), tf.float64)
    bucket_indices = tf.cast(tf.range(tf.size(order)) // (_BATCHES_PER_BUCKET * batch_size), tf.float64)
    order = tf.gather(order, tf.argsort(bucket_indices * 2**31 + lengths, stable=True))
    return tf.gather(serialized, _shuffle(tf.reshape(order, [-1, batch_size]), seeds[1]))
