"""BERT's embeddings and its first transformer layers."""

from typing import NamedTuple

from keras import ops

from ssgn_tf.layers.backend import find_true_indices, gather
from ssgn_tf.layers.basic import PAD_TOKEN_ID, WINDOW_SIZE, BuiltLayer, Dropout, LayerNorm
from ssgn_tf.layers.geometry import Tensor
from ssgn_tf.layers.packing import Nodes, Packing
from ssgn_tf.models.ssgn.config import MAX_QUESTION_TOKENS, TextEncoderConfig
from ssgn_tf.models.ssgn.layers.transformer import Encoder

_PAGE_POSITION = 12  # The first position of a window that is encoded without a question: a typical offset.


class _Windows(NamedTuple):
    """The OCR word pieces of a batch, split into windows of at most `WINDOW_SIZE`.

    Attributes:
        token_ids: `(window_count, window_length)`, padded with `PAD_TOKEN_ID`.
        example_packing: The packing of the windows by example. Every example has at least one.
        token_packing: The packing of the word pieces by window.
        word_packing: The packing of the same rows by word.
    """

    token_ids: Tensor
    example_packing: Packing
    token_packing: Packing
    word_packing: Packing


class TextEncoder(BuiltLayer):
    """Encodes the question, alone or together with the OCR words.

    Args:
        config: The encoder's dimensions.
        vocabulary_size: The number of word pieces.
        encodes_ocr: Whether to create `segment_offset`, which `encode_with_ocr` needs.

    Attributes:
        table: `(vocabulary_size, hidden_dim)`, the token embeddings.
        positions: `(MAX_QUESTION_TOKENS, hidden_dim)`, the position embeddings plus BERT's first segment
            embedding.
        segment_offset: `(1, hidden_dim)`, BERT's second segment embedding minus its first.
    """

    def __init__(self, config: TextEncoderConfig, vocabulary_size: int, *, encodes_ocr: bool = False) -> None:
        super().__init__()
        self.page_layers = config.page_layers
        self.table = self.add_embedding_table(vocabulary_size, config.width, trainable=config.train_table)
        self.positions = self.add_embedding_table(MAX_QUESTION_TOKENS, config.width)
        self.segment_offset = self.add_embedding_table(1, config.width) if encodes_ocr else None
        self.norm = LayerNorm(config.width)
        self.encoder = Encoder(config.layers, config.width, config.heads)

    def call(self, token_ids: Tensor, *, dropout: Dropout) -> Nodes:
        """Encode the questions `token_ids` `(batch_size, question_length)`, padded with `PAD_TOKEN_ID`."""
        packing = _create_packing(token_ids)
        states = self._look_up_tokens(packing.pack(token_ids)) + self.gather_rows(
            self.positions, packing.positions
        )
        question = Nodes(dropout(self.norm(states)), packing)
        return self.encoder(segments=[question], dropout=dropout)[0]

    def encode_with_ocr(
        self, question_ids: Tensor, ocr_ids: Tensor, ocr_packing: Packing, dropout: Dropout
    ) -> tuple[Nodes, Tensor]:
        """Encode `[CLS] question [SEP] OCR words [SEP]`, as a cross-encoder does. This is not in the paper.

        An example's OCR word pieces are split into windows of `WINDOW_SIZE`, and each window is encoded with
        a copy of the question, so the cost is linear in the number of words. The first `page_layers` layers
        encode the question and the windows separately, and adjacent examples with the same words share them.

        Args:
            question_ids: `(batch_size, question_length)`, including [CLS] and [SEP], padded with
                `PAD_TOKEN_ID`.
            ocr_ids: `(batch_size, word_count, max_tokens_per_word)`, the word pieces of each OCR word, padded
                with `PAD_TOKEN_ID`.
            ocr_packing: The packing of the OCR words.
            dropout: The dropout function.

        Returns:
            The question's states in the example's first window, and the mean state of each OCR word's
            pieces, of shape `(row_count, hidden_dim)`.
        """
        windows = _split_into_windows(ocr_ids, ocr_packing)
        question_length = ops.shape(question_ids)[1]
        repeated_ids = gather(question_ids, windows.example_packing.batch_indices)
        separator_ids = gather(question_ids[0], _count_tokens(question_ids)[:1, None] - 1)
        pair_ids = _join_pairs(repeated_ids, windows.token_ids, separator_ids)
        if self.page_layers:
            pairs = self._encode_separately(
                pair_ids, question_ids, separator_ids, windows, _find_new_pages(ocr_ids, ocr_packing), dropout
            )
        else:
            pairs = self._embed_pairs(pair_ids, question_length, _count_tokens(repeated_ids), dropout)
        (pairs,) = self.encoder(segments=[pairs], dropout=dropout, first_layer=self.page_layers)

        row_indices, question_packing = pairs.packing.unpack_indices, _create_packing(question_ids)
        first_window_rows = gather(row_indices, windows.example_packing.unpack_indices[:, 0])
        question_states = gather(pairs.states, question_packing.pack(first_window_rows))
        word_rows = windows.word_packing.unpack(windows.token_packing.pack(row_indices[:, question_length:]))
        word_states = _compute_masked_mean(gather(pairs.states, word_rows), windows.word_packing.mask)
        return Nodes(question_states, question_packing), word_states

    def pool_token_embeddings(self, token_ids: Tensor) -> Tensor:
        """Average the embeddings of `token_ids` `(row_count, token_count)` to `(row_count, hidden_dim)`."""
        return _compute_masked_mean(self._look_up_tokens(token_ids), token_ids > PAD_TOKEN_ID)

    def _encode_separately(
        self,
        pair_ids: Tensor,
        question_ids: Tensor,
        separator_ids: Tensor,
        windows: _Windows,
        is_new_page: Tensor,
        dropout: Dropout,
    ) -> Nodes:
        """Run `page_layers` over each question and each distinct window, and pair their states as `pair_ids`.

        A window follows the empty question `[CLS] [SEP]`, on which BERT's attention heads rest.
        """
        batch_size, question_length = ops.shape(question_ids)
        example_indices = windows.example_packing.batch_indices
        is_new_window = gather(is_new_page, example_indices)
        new_window_indices = find_true_indices(is_new_window)[:, 0]
        # A repeated page starts after the last window of its first occurrence, so it counts back from there.
        window_counts = ops.sum(ops.cast(windows.example_packing.mask, "int32"), axis=1)
        remaining_counts = gather(window_counts, example_indices) - 1 - windows.example_packing.positions
        is_new_window = ops.cast(is_new_window, "int32")
        source_indices = ops.cumsum(is_new_window) - 1 - (1 - is_new_window) * remaining_counts

        width = ops.shape(pair_ids)[1]
        columns = ops.arange(width, dtype="int32")
        is_question_column = columns < question_length
        first_window_ids = gather(pair_ids, windows.example_packing.unpack_indices[:, 0])
        page_ids = ops.where(is_question_column, PAD_TOKEN_ID, gather(pair_ids, new_window_indices))
        page_ids = ops.where(ops.equal(columns, 1), separator_ids, page_ids)
        page_ids = ops.where(ops.equal(columns, 0), question_ids[:1, :1], page_ids)
        token_ids = ops.concatenate([ops.where(is_question_column, first_window_ids, PAD_TOKEN_ID), page_ids])
        sequences = self._embed_pairs(token_ids, question_length, _PAGE_POSITION, dropout)
        # Attention costs the same for a question as for a window, so several questions share a padded row.
        packing = Packing.from_mask(
            ops.concatenate([_merge_short_rows(question_ids > PAD_TOKEN_ID, width), page_ids > PAD_TOKEN_ID])
        )
        sequence_ids = packing.unpack(sequences.packing.pack_indices[:, 0])
        (encoded,) = self.encoder(
            segments=[Nodes(sequences.states, packing)],
            dropout=dropout,
            last_layer=self.page_layers,
            attention_mask=ops.equal(sequence_ids[..., None], sequence_ids[:, None]) & packing.mask[:, None],
        )

        row_indices = ops.where(
            is_question_column,
            gather(sequences.packing.unpack_indices, example_indices),
            gather(sequences.packing.unpack_indices, batch_size + source_indices),
        )
        pair_packing = Packing.from_mask(pair_ids > PAD_TOKEN_ID)
        return Nodes(gather(encoded.states, pair_packing.pack(row_indices)), pair_packing)

    def _embed_pairs(
        self, token_ids: Tensor, question_length: Tensor, window_offsets: Tensor, dropout: Dropout
    ) -> Nodes:
        """Embed the rows of `_join_pairs`. Each window's positions start at its entry of `window_offsets`."""
        mask = token_ids > PAD_TOKEN_ID
        packing = Packing.from_mask(mask)
        columns = ops.arange(ops.shape(token_ids)[1], dtype="int32")
        is_window_column = columns >= question_length
        window_positions = ops.cumsum(ops.cast(mask & is_window_column, "int32"), axis=1) - 1
        positions = ops.where(
            is_window_column, window_positions + ops.reshape(window_offsets, [-1, 1]), columns
        )
        positions = ops.minimum(packing.pack(positions), MAX_QUESTION_TOKENS - 1)
        segment_ids = ops.cast(packing.positions >= question_length, self.compute_dtype)[:, None]
        states = self._look_up_tokens(packing.pack(token_ids)) + self.gather_rows(self.positions, positions)
        states = states + segment_ids * ops.cast(self.segment_offset, self.compute_dtype)
        return Nodes(dropout(self.norm(states)), packing)

    def _look_up_tokens(self, token_ids: Tensor) -> Tensor:
        return self.gather_rows(self.table, ops.maximum(token_ids, 0))


def _split_into_windows(ocr_ids: Tensor, ocr_packing: Packing) -> _Windows:
    """Split each example's word pieces into windows. A word without pieces counts as piece 0."""
    word_lengths = ops.maximum(_count_tokens(ocr_ids), 1) * ops.cast(ocr_packing.mask, "int32")
    word_packing = Packing.from_lengths(ocr_packing.pack(word_lengths), ops.shape(ocr_ids)[2])
    token_counts = ops.sum(word_lengths, axis=1)
    window_counts = ops.maximum(token_counts - 1, 0) // WINDOW_SIZE + 1
    windows = Packing.from_lengths(window_counts, ops.max(window_counts))
    remaining_counts = gather(token_counts, windows.batch_indices) - windows.positions * WINDOW_SIZE
    window_lengths = ops.minimum(remaining_counts, WINDOW_SIZE)
    token_packing = Packing.from_lengths(window_lengths, ops.maximum(ops.max(window_lengths), 1))
    token_ids = token_packing.unpack(ops.maximum(word_packing.pack(ocr_packing.pack(ocr_ids)), 0))
    return _Windows(
        ops.where(token_packing.mask, token_ids, PAD_TOKEN_ID), windows, token_packing, word_packing
    )


def _join_pairs(question_ids: Tensor, window_ids: Tensor, separator_ids: Tensor) -> Tensor:
    """Concatenate each padded question, its padded window and `separator_ids` `(1, 1)`."""
    return ops.concatenate([question_ids, window_ids, ops.zeros_like(window_ids[:, :1]) + separator_ids], 1)


def _merge_short_rows(mask: Tensor, width: Tensor) -> Tensor:
    """Concatenate as many consecutive rows of `mask` `(row_count, length)` as fit in `width` columns."""
    row_count, length = ops.shape(mask)
    group_size = width // length
    merged = ops.reshape(ops.pad(mask, [[0, -row_count % group_size], [0, 0]]), [-1, group_size * length])
    return ops.pad(merged, [[0, 0], [0, width % length]])


def _find_new_pages(ocr_ids: Tensor, ocr_packing: Packing) -> Tensor:
    """Return `(batch_size,)`: False where an example has the same words as the one before it."""
    token_ids = ops.where(ocr_packing.mask[..., None], ocr_ids, PAD_TOKEN_ID - 1)
    differs = ops.any(ops.not_equal(token_ids[1:], token_ids[:-1]), axis=(1, 2))
    return ops.concatenate([ops.ones([1], "bool"), differs])


def _count_tokens(token_ids: Tensor) -> Tensor:
    return ops.sum(ops.cast(token_ids > PAD_TOKEN_ID, "int32"), axis=-1)


def _create_packing(token_ids: Tensor) -> Packing:
    return Packing.from_lengths(_count_tokens(token_ids), ops.shape(token_ids)[1])


def _compute_masked_mean(states: Tensor, mask: Tensor) -> Tensor:
    weights = ops.cast(mask, states.dtype)[..., None]
    return ops.sum(states * weights, axis=1) / ops.maximum(ops.sum(weights, axis=1), 1.0)
