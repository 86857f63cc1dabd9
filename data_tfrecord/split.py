"""A deterministic validation split, for datasets that have none."""

import hashlib

from data_tfrecord.example import Example

_Node = tuple[bool, str]  # whether it is an image rather than a group, and its id


class SplitGroups:
    """Assigns images to groups, which a split must not divide.

    An image belongs to the first `group_id` that any of its examples has, and otherwise forms its own group.
    The groups of images with equal content (`Example.image_key`) are merged, whatever their ids.
    """

    def __init__(self) -> None:
        self._image_ids_by_key: dict[str, str] = {}
        self._grouped_image_ids: set[str] = set()
        self._parents: dict[_Node, _Node] = {}  # A union-find forest, rooted at each set's smallest node.

    def add(self, example: Example) -> None:
        """Record the image id, the image content and the group id of `example`."""
        duplicate_id = self._image_ids_by_key.setdefault(example.image_key, example.image_id)
        self._merge_sets((True, example.image_id), (True, duplicate_id))
        if example.group_id and example.image_id not in self._grouped_image_ids:
            self._grouped_image_ids.add(example.image_id)
            self._merge_sets((True, example.image_id), (False, example.group_id))

    def get_group_id(self, image_id: str) -> str:
        """Return the group of `image_id`. Call it after all examples have been added."""
        return self._find_root((True, image_id))[1]

    def _merge_sets(self, first: _Node, second: _Node) -> None:
        root, other_root = sorted(map(self._find_root, (first, second)))
        if other_root != root:
            self._parents[other_root] = root

    def _find_root(self, node: _Node) -> _Node:
        root = node
        while root in self._parents:
            root = self._parents[root]
        while node != root:  # Path compression.
            self._parents[node], node = root, self._parents[node]
        return root


def is_validation(group_id: str, validation_fraction: float) -> bool:
    """Return whether a group is in the validation split. It depends only on the arguments."""
    digest = hashlib.blake2b(group_id.encode(), digest_size=8, person=b"validation").digest()
    return int.from_bytes(digest) < validation_fraction * 2**64
