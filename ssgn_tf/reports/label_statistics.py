"""Count the labels that give a training target, and list those that do not."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from data_tfrecord.example import Example
from ssgn_tf.config import ModelConfig
from ssgn_tf.training.alignment import format_unaligned_label, iter_alignments


class LabelStatistics:
    """Accumulates label alignments while the examples stream to another consumer.

    Only an example with exactly one answer, which is not empty, has a label to align.

    Args:
        config: Determines the words that a label can align to, and whether an inexact match is a target.

    Attributes:
        messages: One line for each label that gives no training target.
    """

    def __init__(self, config: ModelConfig) -> None:
        self._config = config
        self._label_count = 0
        self._unaligned_labels: list[dict[str, str]] = []
        self.messages: list[str] = []

    def record_examples(self, examples: Iterable[Example]) -> Iterator[Example]:
        """Yield `examples` unchanged, and record the alignment of each label."""
        target_statuses = ("exact", "inexact") if self._config.aligns_labels else ("exact",)
        for example, alignment in iter_alignments(self._config, examples):
            self._label_count += alignment is not None
            if alignment is not None and alignment.status not in target_statuses:
                source = example.image and example.image.source
                self.messages.append(format_unaligned_label(example, alignment))
                self._unaligned_labels.append(
                    {
                        "location": example.source_location,
                        "file": str(source) if isinstance(source, Path) else example.image_id,
                        "field": example.field_name or example.question,
                        "label": example.answers[0],
                        "nearest_text": alignment.text,
                    }
                )
            yield example

    def summarize_labels(self) -> dict[str, Any]:
        """Return `trainable`, the percentage of labels with a target or None, and the `unaligned` labels."""
        target_count = self._label_count - len(self._unaligned_labels)
        return {
            "trainable": 100 * target_count / self._label_count if self._label_count else None,
            "unaligned": self._unaligned_labels,
        }
