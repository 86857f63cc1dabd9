"""Reads the scene files of VQA's Abstract Scenes: clip art, positioned by its centre."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from data_tfrecord.errors import InputError, convert_parse_errors, prefix_errors
from data_tfrecord.storage.text_files import parse_json

WIDTH, HEIGHT = 700, 400
_VARIANTS = {"expressionID": "expression", "poseID": "pose", "typeID": "variant"}
# Alternative part names, because the baby figures have legs and no foot parts.
_LIMBS = (("LeftHand",), ("RightHand",), ("LeftFoot", "LeftLeg"), ("RightFoot", "RightLeg"), ("Head",))


class SceneIndex:
    """The scene files under `directories`, indexed by image id.

    The id comes from a `*_scene_information.json` file, or else from the number that ends the file name.
    """

    def __init__(self, directories: Sequence[Path]) -> None:
        self._directories = directories
        files = {path.stem: path for directory in directories for path in sorted(directory.rglob("*.json"))}
        self._paths = {
            int(match[0]): path for name, path in files.items() if (match := re.search(r"\d+$", name))
        }
        for index_path in (path for name, path in files.items() if name.endswith("scene_information")):
            document = parse_json(index_path.read_bytes(), index_path)
            with prefix_errors(index_path), convert_parse_errors("a list of scenes"):
                names = {
                    scene["image_id"]: Path(scene["file_name"]).stem for scene in document["compositions"]
                }
            self._paths |= {image_id: files[name] for image_id, name in names.items() if name in files}

    def read_objects(self, image_id: int) -> list[dict[str, Any]]:
        """Return the objects of a scene, in the example format."""
        if image_id not in self._paths:
            directories = ", ".join(map(str, self._directories))
            raise InputError(f"no scene file for image {image_id} under {directories}")
        return _read_scene(self._paths[image_id])


@lru_cache(maxsize=16)
def _read_scene(path: Path) -> list[dict[str, Any]]:
    document = parse_json(path.read_bytes(), path)
    with prefix_errors(path), convert_parse_errors("an abstract scene"):
        return [
            _parse_object(instance)
            for object_type in document["scene"]["availableObject"]
            for instance in object_type["instance"]
            if instance["present"]
        ]


def _parse_object(instance: dict[str, Any]) -> dict[str, Any]:
    variants = [f"{name}:{instance[key]}" for key, name in _VARIANTS.items() if key in instance]
    return {
        # Labels are case-insensitive, but the dataset has two objects named "Bottle" and "bottle".
        "label": "bottle:2" if instance["name"] == "bottle" else instance["name"],
        "attributes": [instance["type"], *variants, f"flip:{int(instance['flip'])}"],
        "box": [instance["x"], instance["y"]] * 2,
        "depth": instance["z"],
        "pose": _compute_pose(instance) if instance.get("deformable") else [0.0] * 2 * len(_LIMBS),
    }


def _compute_pose(human: dict[str, Any]) -> list[float]:
    """Return the offsets of the hands, feet and head from the torso, in units of 100 pixels at depth 0."""
    parts = human["partIdxList"]
    limbs = [parts[names[0] if names[0] in parts else names[-1]] for names in _LIMBS]
    return [
        (coordinates[limb] - coordinates[parts["Torso"]]) * human["globalScale"] / 100
        for limb in limbs
        for coordinates in (human["deformableX"], human["deformableY"])
    ]
