"""The trained models that ship with the package. Importing this module does not load TensorFlow."""

import hashlib
from pathlib import Path

DEFAULT_PRESET = "default"


def is_preset(name: str | Path) -> bool:
    """Return whether the MODEL `name` refers to a shipped model. An existing path takes precedence."""
    return str(name) == DEFAULT_PRESET and not Path(name).exists()


def get_preset_directory(name: str | Path) -> Path:
    """Return the directory that holds the files of the shipped model `name`."""
    return Path(__file__).parent / name


def get_preset_digest(name: str | Path) -> str:
    """Return a digest of the shipped model's files, for use in cache keys."""
    digest = hashlib.sha256()
    for path in sorted(get_preset_directory(name).iterdir()):
        digest.update(path.read_bytes())
    return digest.hexdigest()
