"""An index of a dataset's images and questions, for the hold-out split and the check for leakage."""

import hashlib
from collections import Counter, defaultdict

from data_tfrecord.errors import InputError
from data_tfrecord.example import Example
from data_tfrecord.split import SplitGroups
from data_tfrecord.storage import proto

MAX_HELD_OUT_QUESTIONS = 2000


class DatasetIndex:
    """Accumulates the ids, locations and digests of examples as they are written to records.

    Attributes:
        question_counts: The number of questions of each `image_id`.
        source_locations: Where each example was read, in order.
        hash: A running digest of the serialized examples.
    """

    def __init__(self) -> None:
        self.question_counts: Counter[str] = Counter()
        self.source_locations: list[str] = []
        self.hash = hashlib.sha256()
        self._groups = SplitGroups()
        self._question_locations: dict[bytes, str] = {}

    def add(self, example: Example) -> None:
        """Record `example`."""
        self.question_counts[example.image_id] += 1
        self.source_locations.append(example.source_location)
        self.hash.update(proto.serialize(example))
        self._groups.add(example)
        # Records hold no image, so an example from a file must also match its copy in records by layout.
        for image_key in {example.image_key, example.layout_key}:
            key = ascii((image_key, example.question.casefold().split())).encode()
            self._question_locations[hashlib.blake2b(key, digest_size=16).digest()] = example.source_location

    def validate_no_overlap(self, validation_index: DatasetIndex) -> None:
        """Raise `InputError` if a question of `validation_index` on the same image is in this index."""
        locations = dict.fromkeys(
            location
            for key, location in validation_index._question_locations.items()
            if key in self._question_locations
        )
        if locations:
            raise InputError(
                f"{next(iter(locations))}: this question is in the training data too "
                f"({len(locations):,} in all), which would inflate the scores"
            )

    def select_held_out_images(self, fraction: float) -> frozenset[str]:
        """Return the `image_id` values of whole groups that hold about `fraction` of the questions."""
        images_by_group = defaultdict(list)
        for image_id in self.question_counts:
            images_by_group[self._groups.get_group_id(image_id)].append(image_id)
        if len(images_by_group) < 2:
            raise InputError("the training data has one image or group, so none can be held out: pass --val")
        target_count = min(fraction * self.question_counts.total(), MAX_HELD_OUT_QUESTIONS)
        held_out_images, question_count = set(), 0
        # Sorted by hash, so that every seed and config is validated on the same images.
        for group_id in sorted(images_by_group, key=lambda name: hashlib.blake2b(name.encode()).digest())[
            :-1
        ]:
            held_out_images.update(images_by_group[group_id])
            question_count += sum(self.question_counts[image_id] for image_id in images_by_group[group_id])
            if question_count >= target_count:
                break
        return frozenset(held_out_images)
