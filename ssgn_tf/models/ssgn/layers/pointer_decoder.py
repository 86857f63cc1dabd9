"""The transformer decoder that selects a vocabulary word or an OCR token at each step (Eq. 10-12).

An output id below `vocabulary_size` is a vocabulary word, and `vocabulary_size + index` is the OCR token at
`index`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from keras import ops
from keras.initializers import Constant

from ssgn_tf.config import Scoring
from ssgn_tf.layers.backend import gather, gather_nd
from ssgn_tf.layers.basic import (
    BuiltLayer,
    Dropout,
    LayerNorm,
    compute_attention_bias,
    compute_log_probability,
    dense,
    skip_dropout,
)
from ssgn_tf.layers.geometry import Tensor
from ssgn_tf.layers.packing import Nodes, Packing, SingleTokenPacking
from ssgn_tf.layers.stored_names import keep_stored_names
from ssgn_tf.models.ssgn.config import NetworkConfig
from ssgn_tf.models.ssgn.layers.transformer import KeyValueCache, TransformerBlock
from ssgn_tf.models.ssgn.layers.transition_scorer import OcrLayout, TransitionScorer
from ssgn_tf.models.ssgn.vocabulary import END, PAD, SPECIAL_WORDS, START


@dataclass(frozen=True)
class DecoderContext:
    """The decoder's activations for the prefix (question, objects and OCR tokens) and for the first step.

    The prefix never attends to the answer, so it is computed once. The first step's input is always START,
    so it is computed in the same pass.

    Attributes:
        caches: The keys and values of each block. START is the last position.
        first_step: The output state of the first step.
        ocr: The OCR nodes from the spatial graphs. A copied token's state is the next step's input.
        pointer_keys: `(batch_size, ocr_count, hidden_dim)`.
        layout: The input of `TransitionScorer`, if the decoder has one.
    """

    caches: Sequence[KeyValueCache]
    first_step: Nodes
    ocr: Nodes
    pointer_keys: Tensor
    layout: OcrLayout | None


class GenerationOutput(NamedTuple):
    """The result of greedy decoding.

    Attributes:
        token_ids: `(batch_size, max_steps)`, the output ids; PAD after END.
        log_probs: `(batch_size, max_steps)`, the log-probability of each id; 0 for PAD.
    """

    token_ids: Tensor
    log_probs: Tensor


@keep_stored_names(
    prefix_projections="prefix_inputs", step_projection="step_input", transition_scorer="links"
)
class PointerDecoder(BuiltLayer):
    """A prefix-LM transformer with a vocabulary classifier and a pointer network over the OCR tokens.

    As in M4C, all steps use the same output heads, the classifier's weights are tied to the input
    embeddings, and the pointer logits are scaled by `hidden_dim ** -0.5`.

    Args:
        config: The dimensions, and whether to add a `TransitionScorer` (`links`).
        vocabulary_size: The number of output words, including `SPECIAL_WORDS`.
        max_steps: The maximum number of decoding steps.
        scoring: How logits are converted to probabilities.

    Attributes:
        words: `(vocabulary_size, hidden_dim)`, the word embeddings and classifier weights.
        word_bias: `(vocabulary_size,)`, the classifier's bias.
        positions: `(max_steps, hidden_dim)`, the step embeddings.
        type_embeddings: `(2, hidden_dim)`, for a vocabulary word and for a copied token.
    """

    def __init__(self, config: NetworkConfig, vocabulary_size: int, max_steps: int, scoring: Scoring) -> None:
        super().__init__()
        hidden_dim = self.hidden_dim = config.width
        self.vocabulary_size = vocabulary_size
        self.max_steps = max_steps
        self.scoring = scoring
        self.prefix_projections = [dense(hidden_dim, hidden_dim) for _ in range(3)]
        self.step_projection = dense(hidden_dim, hidden_dim)
        self.words = self.add_embedding_table(vocabulary_size, hidden_dim)
        # Initialize to the uniform prior, so that the first updates need not learn it.
        self.word_bias = self.add_weight((vocabulary_size,), Constant(-math.log(vocabulary_size)))
        self.positions = self.add_embedding_table(max_steps, hidden_dim)
        self.type_embeddings = self.add_embedding_table(2, hidden_dim)
        self.word_norm = LayerNorm(hidden_dim)
        self.token_norm = LayerNorm(hidden_dim)
        self.position_norm = LayerNorm(hidden_dim)
        self.blocks = [TransformerBlock(hidden_dim, config.heads) for _ in range(config.decoder_layers)]
        self.pointer_query = dense(hidden_dim, hidden_dim)
        self.pointer_key = dense(hidden_dim, hidden_dim)
        self.transition_scorer = TransitionScorer(hidden_dim) if config.links else None

    def compute_context(
        self, question: Nodes, objects: Nodes, ocr: Nodes, layout: OcrLayout | None, dropout: Dropout
    ) -> DecoderContext:
        """Run the blocks over the projected `question`, `objects` and `ocr` nodes and START (Eq. 10)."""
        segments = [
            segment.with_states(projection(segment.states))
            for segment, projection in zip((question, objects, ocr), self.prefix_projections, strict=True)
        ]
        packing = SingleTokenPacking.from_batch_size(ops.shape(ocr.packing.mask)[0])
        steps = packing.pack_indices[:, 1]
        segments.append(self._embed_inputs(steps + START, steps, packing, ocr, dropout))
        nodes, caches = Nodes.concatenate(segments), []
        for block in self.blocks:
            caches.append(block.compute_cache(nodes))
            if block is self.blocks[-1]:  # Only the outputs for the OCR tokens and START are used.
                nodes = Nodes.concatenate(nodes.split(segments)[-2:])
            nodes = block(nodes=nodes, caches=[_mask_start_token(caches[-1], nodes)], dropout=dropout)
        ocr_outputs, first_step = nodes.split(segments[-2:])
        pointer_keys = ocr_outputs.packing.unpack(
            self.pointer_key(ocr_outputs.states) * self.hidden_dim**-0.5
        )
        return DecoderContext(caches, first_step, ocr, pointer_keys, layout)

    def call(self, decoder_input_ids: Tensor, *, context: DecoderContext, dropout: Dropout) -> Tensor:
        """Compute the logits of all steps with teacher forcing.

        Args:
            decoder_input_ids: `(batch_size, step_count)`: START, then the target ids, then PAD.
            context: From `compute_context`.
            dropout: The dropout function.

        Returns:
            A tensor of shape `(batch_size, step_count, vocabulary_size + ocr_count)`.
        """
        step_count = ops.shape(decoder_input_ids)[1]
        # `context` holds the first step. One PAD keeps the remaining sequence non-empty.
        remaining_ids = ops.pad(decoder_input_ids[:, 1:], [[0, 0], [0, 1]], constant_values=PAD)
        packing = Packing.from_lengths(ops.sum(ops.cast(remaining_ids > PAD, "int32"), axis=1), step_count)
        steps = ops.minimum(packing.pack_indices[:, 1] + 1, self.max_steps - 1)
        nodes = self._embed_inputs(packing.pack(remaining_ids), steps, packing, context.ocr, dropout)
        causal_bias = compute_attention_bias(_create_causal_mask(step_count), self.compute_dtype)
        for block, prefix_cache in zip(self.blocks, context.caches, strict=True):
            answer_cache = block.compute_cache(nodes, causal_bias)
            nodes = block(nodes=nodes, caches=[prefix_cache, answer_cache], dropout=dropout)
        previous_ids = ops.concatenate([decoder_input_ids[:, :1], remaining_ids], axis=1)
        history_ids = ops.where(_create_causal_mask(step_count + 1), previous_ids[:, None], PAD)
        outputs = Nodes.concatenate([context.first_step, nodes])
        return self._compute_logits(outputs, context, previous_ids, history_ids)[:, :step_count]

    def generate(self, context: DecoderContext, empty_margin: float = 0) -> GenerationOutput:
        """Decode greedily with a key-value cache (Eq. 12), until every row has END or `max_steps` ids.

        Args:
            context: From `compute_context`.
            empty_margin: The first step selects END only if its logit exceeds all others by this much. The
                log-probabilities are not changed by it.
        """
        batch_size, num_heads, _, head_dim = ops.shape(context.caches[0].keys)
        positions = ops.arange(self.max_steps, dtype="int32")

        def select_next_ids(outputs: Nodes, *history: Tensor) -> tuple[Tensor, Tensor]:
            logits = scores = ops.cast(self._compute_logits(outputs, context, *history)[:, 0], "float32")
            if empty_margin and not history:
                scores = ops.where(
                    ops.equal(ops.arange(ops.shape(logits)[1]), END), logits - empty_margin, logits
                )
            next_ids = ops.argmax(scores, axis=1)
            return next_ids, compute_log_probability(logits, next_ids, self.scoring)

        def should_continue(step: Tensor, previous_ids: Tensor, *_: Tensor) -> Tensor:
            return (step < self.max_steps) & ops.any(_is_unfinished(previous_ids))

        def run_step(
            step: Tensor, previous_ids: Tensor, token_ids: Tensor, log_probs: Tensor, *keys_and_values: Tensor
        ) -> list[Tensor]:
            packing = context.first_step.packing
            nodes = self._embed_inputs(previous_ids, step[None], packing, context.ocr, skip_dropout)
            is_current = ops.equal(positions, step)
            # Position 0 is START, which is in the prefix cache.
            causal_bias = compute_attention_bias((positions > 0) & (positions <= step), self.compute_dtype)
            updated_keys_and_values = []
            for block, prefix_cache, keys, values in zip(
                self.blocks, context.caches, keys_and_values[::2], keys_and_values[1::2], strict=True
            ):
                step_cache = block.compute_cache(nodes)
                answer_cache = KeyValueCache(
                    ops.where(is_current[:, None], step_cache.keys, keys),
                    ops.where(is_current[:, None], step_cache.values, values),
                    causal_bias,
                )
                updated_keys_and_values += [answer_cache.keys, answer_cache.values]
                nodes = block(nodes=nodes, caches=[prefix_cache, answer_cache], dropout=skip_dropout)
            next_ids, next_log_probs = select_next_ids(nodes, previous_ids[:, None], token_ids[:, None])
            is_unfinished = _is_unfinished(previous_ids)
            next_ids = ops.where(is_unfinished, next_ids, PAD)
            next_log_probs = ops.where(is_unfinished, next_log_probs, 0.0)
            token_ids = ops.where(is_current, next_ids[:, None], token_ids)
            log_probs = ops.where(is_current, next_log_probs[:, None], log_probs)
            return [step + 1, next_ids, token_ids, log_probs, *updated_keys_and_values]

        first_ids, first_log_probs = select_next_ids(context.first_step)
        is_first = ops.equal(positions, 0)
        empty_cache = ops.zeros([batch_size, num_heads, self.max_steps, head_dim], self.compute_dtype)
        initial_state = (
            ops.ones([], "int32"),
            first_ids,
            ops.where(is_first, first_ids[:, None], PAD),
            ops.where(is_first, first_log_probs[:, None], 0.0),
            *[empty_cache] * (2 * len(self.blocks)),
        )
        return GenerationOutput(*ops.while_loop(should_continue, run_step, initial_state)[2:4])

    def _embed_inputs(
        self, input_ids: Tensor, steps: Tensor, packing: Packing, ocr: Nodes, dropout: Dropout
    ) -> Nodes:
        input_ids = ops.cast(input_ids, "int64")
        is_copied = input_ids >= self.vocabulary_size
        ocr_indices = ops.maximum(input_ids - self.vocabulary_size, 0)
        copied_indices = ops.stack([packing.pack_indices[:, 0], ocr_indices], axis=1)
        copied_states = self.token_norm(
            gather(ocr.states, gather_nd(ocr.packing.unpack_indices, copied_indices))
        )
        word_ids = ops.minimum(input_ids, self.vocabulary_size - 1)
        word_states = self.word_norm(self.gather_rows(self.words, word_ids))
        step_embeddings = self.gather_rows(self.positions, steps)
        type_embeddings = self.gather_rows(self.type_embeddings, ops.cast(is_copied, "int64"))
        states = ops.where(is_copied[:, None], copied_states, word_states)
        states = states + dropout(self.position_norm(step_embeddings + type_embeddings))
        return Nodes(self.step_projection(states), packing)

    def _compute_logits(
        self, outputs: Nodes, context: DecoderContext, previous_ids: Tensor = None, history_ids: Tensor = None
    ) -> Tensor:
        """Compute Eq. 11, with OCR padding and all special words except END masked.

        Args:
            outputs: The last block's output for each step.
            context: From `compute_context`.
            previous_ids: `(batch_size, step_count)`, each step's input id. None for the first step alone.
            history_ids: `(batch_size, step_count, history_length)`, the ids that precede each step.
        """
        dtype = self.compute_dtype
        word_ids = ops.arange(self.vocabulary_size)
        is_selectable = (word_ids >= len(SPECIAL_WORDS)) | ops.equal(word_ids, END)
        word_bias = ops.cast(self.word_bias, dtype) + compute_attention_bias(is_selectable, dtype)
        # This operand order transposes the few states instead of the large table.
        word_logits = ops.matmul(ops.cast(self.words, dtype), ops.transpose(outputs.states))
        word_logits = ops.transpose(word_logits) + word_bias
        queries = outputs.packing.unpack(self.pointer_query(outputs.states))
        pointer_logits = ops.matmul(queries, ops.swapaxes(context.pointer_keys, 1, 2))
        if self.transition_scorer is not None and previous_ids is not None:
            pointer_logits = pointer_logits + self.transition_scorer(
                outputs.grid(),
                previous_indices=previous_ids - self.vocabulary_size,
                history_indices=history_ids - self.vocabulary_size,
                layout=context.layout,
            )
        pointer_logits = pointer_logits + compute_attention_bias(context.ocr.packing.mask, dtype)[:, None]
        return ops.concatenate([outputs.packing.unpack(word_logits), pointer_logits], axis=-1)


def _mask_start_token(cache: KeyValueCache, queries: Nodes) -> KeyValueCache:
    """Mask the START key for every query except START, which is the last position of both arguments."""
    key_length, query_length = ops.shape(cache.keys)[2], ops.shape(queries.packing.mask)[1]
    is_prefix_key = ops.arange(key_length) < key_length - 1
    is_start_query = ops.equal(ops.arange(query_length), query_length - 1)[:, None]
    return cache._replace(
        bias=cache.bias + compute_attention_bias(is_prefix_key | is_start_query, cache.bias.dtype)
    )


def _create_causal_mask(length: Tensor) -> Tensor:
    positions = ops.arange(length)
    return positions[None] <= positions[:, None]


def _is_unfinished(previous_ids: Tensor) -> Tensor:
    return ops.not_equal(previous_ids, END) & ops.not_equal(previous_ids, PAD)
