"""Matching weights for phrases, so that "blue circle" requires both attributes. Not in the paper."""

from collections.abc import Mapping, Sequence

from keras import ops

from ssgn_tf.layers.basic import BuiltLayer, dense, rms_normalize
from ssgn_tf.layers.geometry import Tensor
from ssgn_tf.layers.packing import Nodes
from ssgn_tf.layers.stored_names import keep_stored_names
from ssgn_tf.models.graph_vqa.layers.neighbor_pooling import compute_head_adjacency
from ssgn_tf.models.graph_vqa.layers.scene_edges import CONTACT_DIM

_WORD_LOGIT_SCALE = 2.0  # Multiplies the effective learning rate of `word_feature_logits`.
_ATTRIBUTE_LOGIT_MARGIN = 12.0  # The initial logit difference between objects with and without an attribute.
_INITIAL_GATE_BIAS = 4.0  # A word with all-zero logits has a gate value of 0.98 for every object.

# Initially a word's phrase is the word and its descendants. The entries are for: any word, the word itself,
# a dependent, a dependent's dependent, a descendant at depth 3 to 5, and the word's head.
_INITIAL_RELATION_BIAS = (-6.0, 10.0, 9.0, 5.0, 5.0, 0.0)

# At larger scales the contextual terms can saturate every gate at 0, after which the gradient vanishes.
_CONTEXT_GATE_SCALE = 0.1
_CONTEXT_MEMBERSHIP_SCALE = 0.2


@keep_stored_names("Phrases", sentence_dense="sentence", query_dense="asker", key_dense="member")
class PhraseMatcher(BuiltLayer):
    """Computes the matching weights a_ij as the product over words k of `s_kj ** m_ik`.

    The gate s_kj is the probability that object j satisfies word k, from the object's attributes and contact
    flags. The membership m_ik is the degree to which word k belongs to the phrase of word i, from the
    dependency tree and the word states.

    Args:
        vocabulary_size: The number of question words in the vocabulary.
        attribute_count: The number of attributes in the vocabulary.
        hidden_dim: The size of the word states.
        container_indices: The 0-based indices of attributes whose objects match no word.
    """

    def __init__(
        self, vocabulary_size: int, attribute_count: int, hidden_dim: int, container_indices: Sequence[int]
    ) -> None:
        super().__init__()
        self.hidden_dim = hidden_dim
        self.attribute_count = attribute_count
        self.container_indices = tuple(container_indices)
        feature_dim = attribute_count + CONTACT_DIM + 1  # The last feature is a constant 1.
        self.word_feature_logits = self.add_weight(
            (1 + vocabulary_size, feature_dim), "zeros", autocast=False
        )
        self.context_kernel = self.add_weight((hidden_dim, feature_dim), "zeros")
        self.sentence_dense = dense(hidden_dim, hidden_dim)
        self.query_dense = dense(hidden_dim, hidden_dim)
        self.key_dense = dense(hidden_dim, hidden_dim)
        self.relation_bias = self.add_weight((len(_INITIAL_RELATION_BIAS),), "zeros")
        self.relation_bias.assign(_INITIAL_RELATION_BIAS)

    def add_sentence_context(self, words: Nodes, embeddings: Nodes) -> Nodes:
        """Normalize the sum of `words` and their `embeddings`, and add the projected question mean."""
        words = words.with_states(rms_normalize(words.states + embeddings.states))
        word_mask = ops.cast(words.packing.mask, words.states.dtype)[:, None]
        mean_weights = word_mask / ops.maximum(ops.sum(word_mask, axis=2, keepdims=True), 1)
        sentence_states = self.sentence_dense(ops.matmul(mean_weights, words.grid())[:, 0])
        return words.with_states(
            words.states + ops.take(sentence_states, words.packing.batch_indices, axis=0)
        )

    def call(self, *, inputs: Mapping[str, Tensor], words: Nodes, heads: Tensor, contacts: Tensor) -> Tensor:
        """Compute the matching weights `(batch_size, word_count, object_count)`.

        Args:
            inputs: The backbone's inputs.
            words: From `add_sentence_context`.
            heads: The 1-based head index of each word.
            contacts: From `compute_contact_features`.
        """
        contact_flags = ops.max(contacts, axis=2)
        attribute_flags = _encode_multi_hot(inputs["attribute_ids"], 1 + self.attribute_count)[..., 1:]
        object_features = ops.concatenate(
            [attribute_flags, contact_flags, ops.ones_like(contact_flags[..., :1])], axis=-1
        )
        word_logits = self.gather_rows(self.word_feature_logits, words.packing.pack(inputs["word_ids"]))
        context_logits = ops.matmul(words.states, ops.cast(self.context_kernel, self.compute_dtype))
        feature_logits = _WORD_LOGIT_SCALE * word_logits + _CONTEXT_GATE_SCALE * context_logits
        gate_logits = ops.matmul(
            words.packing.unpack(feature_logits),
            ops.cast(ops.swapaxes(object_features, 1, 2), feature_logits.dtype),
        )
        log_gates = ops.log_sigmoid(gate_logits + _INITIAL_GATE_BIAS)
        weights = ops.exp(ops.matmul(self._compute_membership(words, heads), log_gates))
        for index in self.container_indices:
            weights *= ops.cast(1 - attribute_flags[:, None, :, index], weights.dtype)
        return weights

    def create_attribute_logits(self, attribute_index: int) -> Tensor:
        """Create a row of `word_feature_logits` whose gate is open only for objects with that attribute."""
        feature_dim = self.word_feature_logits.shape[1]
        bias = ops.one_hot(feature_dim - 1, feature_dim) * (_ATTRIBUTE_LOGIT_MARGIN / 2 + _INITIAL_GATE_BIAS)
        return (
            ops.one_hot(attribute_index, feature_dim) * _ATTRIBUTE_LOGIT_MARGIN - bias
        ) / _WORD_LOGIT_SCALE

    def _compute_membership(self, words: Nodes, heads: Tensor) -> Tensor:
        """Compute m_ik, of shape `(batch_size, word_count, word_count)`."""
        word_mask = words.packing.mask
        is_head = compute_head_adjacency(heads, word_mask, self.compute_dtype)
        is_child = ops.swapaxes(is_head, 1, 2)
        is_grandchild = ops.matmul(is_child, is_child)
        is_deep_descendant = ops.matmul(
            is_grandchild, is_child + is_grandchild + ops.matmul(is_grandchild, is_child)
        )
        identity = ops.eye(ops.shape(word_mask)[1], dtype=self.compute_dtype)
        relations = (1, identity, is_child, is_grandchild, is_deep_descendant, is_head)
        relation_bias = ops.cast(self.relation_bias, self.compute_dtype)
        logits = sum(relation_bias[index] * relation for index, relation in enumerate(relations))
        queries = words.packing.unpack(self.query_dense(words.states))
        keys = words.packing.unpack(self.key_dense(words.states))
        logits += (
            _CONTEXT_MEMBERSHIP_SCALE * self.hidden_dim**-0.5 * ops.matmul(queries, ops.swapaxes(keys, 1, 2))
        )
        return ops.sigmoid(logits) * ops.cast(word_mask, logits.dtype)[:, None]


def _encode_multi_hot(ids: Tensor, class_count: int) -> Tensor:
    """Map `ids` `(batch_size, object_count, id_count)` to 0 and 1 `(batch_size, object_count, class_count)`.

    `ops.multi_hot` would allocate `id_count` times as much memory.
    """
    batch_size, object_count, _ = ops.shape(ids)
    row_count = batch_size * object_count
    row_offsets = (
        ops.reshape(ops.arange(row_count, dtype="int32"), [batch_size, object_count, 1]) * class_count
    )
    indices = ops.reshape(row_offsets + ids, [-1, 1])
    counts = ops.scatter(indices, ops.ones_like(indices[:, 0], "float32"), [row_count * class_count])
    return ops.reshape(ops.minimum(counts, 1.0), [batch_size, object_count, class_count])
