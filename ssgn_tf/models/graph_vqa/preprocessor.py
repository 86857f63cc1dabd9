"""Convert a raw batch to Graph VQA's inputs, with the same graph ops in tf.data and in the SavedModel."""

import tensorflow as tf

from data_tfrecord import limits
from data_tfrecord.batch import Batch, compute_group_indices, get_batch_spec, parse_batch, parse_questions
from ssgn_tf.models.graph_vqa.config import GraphVQAConfig
from ssgn_tf.models.graph_vqa.vocabulary import GraphVQAVocabulary
from ssgn_tf.models.graph_vqa.vocabulary_lookup import VocabularyLookup, split_labels
from ssgn_tf.preprocessing import input_validation
from ssgn_tf.preprocessing.node_selection import gather_padded, get_leading_indices

MAX_ATTRIBUTES = 32


class GraphVQAPreprocessor:
    """Validates a raw batch and maps its strings to ids.

    Args:
        config: Determines which object features are read.
        vocabulary: The terms to look up, and the parser that examples must have been parsed with.

    Attributes:
        spec: The inputs of the `serving_default` signature.
        tables: The lookup tables, which an export must track.
    """

    def __init__(self, config: GraphVQAConfig, vocabulary: GraphVQAVocabulary) -> None:
        self.feature_dims = config.feature_dims
        self.parser = vocabulary.parser
        self.spec = get_batch_spec(self.feature_dims, parsed=True)
        self.word_lookup = VocabularyLookup(vocabulary.words)
        self.relation_lookup = VocabularyLookup(vocabulary.relations)
        self.attribute_lookup = VocabularyLookup(vocabulary.attributes)
        self.answer_lookup = VocabularyLookup(vocabulary.answers)
        lookups = self.word_lookup, self.relation_lookup, self.attribute_lookup, self.answer_lookup
        self.tables = [lookup.table for lookup in lookups]

    def parse(self, serialized: tf.Tensor) -> Batch:
        """Parse serialized examples `(batch_size,)` into a raw batch, with each row's `error` and `group`."""
        batch = parse_batch(serialized, self.feature_dims)
        questions = parse_questions(serialized, self.parser)
        error = input_validation.merge_errors(questions["error"], batch["error"])
        return batch | questions | {"error": error, "group": compute_group_indices(serialized)}

    def __call__(self, batch: Batch) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """Compute the inputs of `GraphVQANetwork`, and each row's error message or empty string.

        An invalid row has no words and no objects in the inputs.
        """
        error_masks = (
            _validate_parses(batch)
            | input_validation.validate_regions(batch, "object", self.feature_dims)
            | _validate_attributes(batch)
        )
        batch = input_validation.mask_invalid_rows(batch, error_masks)
        word_indices = get_leading_indices(batch["question_count"])
        object_indices = get_leading_indices(batch["object_count"])
        labels = gather_padded(batch["object_labels"], object_indices)
        attribute_ids = self.attribute_lookup.get_ids(split_labels(labels))
        inputs = {
            "word_ids": self.word_lookup.get_ids(gather_padded(batch["question_words"], word_indices)),
            "heads": gather_padded(batch["question_heads"], word_indices),
            "relation_ids": self.relation_lookup.get_ids(
                gather_padded(batch["question_relations"], word_indices)
            ),
            "word_count": batch["question_count"],
            "attribute_ids": tf.reshape(attribute_ids, [*tf.unstack(tf.shape(labels)), -1]),
            "object_count": batch["object_count"],
            "image_size": tf.cast(tf.maximum(batch["image_size"], 1), tf.float32),
            **{
                name: gather_padded(batch[name], object_indices)
                for name in ("object_boxes", *self.feature_dims)
            },
        }
        return inputs, batch["error"]


def _validate_parses(batch: Batch) -> dict[str, tf.Tensor]:
    word_count, heads = batch["question_count"], batch["question_heads"]
    padded_length = tf.reduce_min(
        [tf.shape(batch[f"question_{name}"])[1] for name in ("words", "heads", "relations")]
    )
    is_self_loop = heads == tf.range(tf.shape(heads)[1]) + 1
    is_invalid_head = (heads < 0) | (heads > word_count[:, None]) | is_self_loop
    has_invalid_head = input_validation.reduce_any_valid(is_invalid_head, word_count)
    return {
        "question_count is negative or exceeds the padded length": (word_count < 0)
        | (word_count > padded_length),
        "the question has no parse": word_count == 0,
        f"the question has more than {limits.MAX_PARSED_WORDS} words": word_count > limits.MAX_PARSED_WORDS,
        "question_heads: expected the 1-based index of another word, or 0 for the root": has_invalid_head,
        **input_validation.validate_texts("question_words", batch["question_words"], word_count),
        **input_validation.validate_texts("question_relations", batch["question_relations"], word_count),
    }


def _validate_attributes(batch: Batch) -> dict[str, tf.Tensor]:
    pattern = rf"(?s)\s*(\S+\s+){{{MAX_ATTRIBUTES}}}\S.*"
    exceeds_limit = tf.strings.regex_full_match(batch["object_labels"], pattern)
    has_invalid_object = input_validation.reduce_any_valid(exceeds_limit, batch["object_count"])
    return {f"an object has more than {MAX_ATTRIBUTES} attributes": has_invalid_object}
