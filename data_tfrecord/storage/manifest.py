"""The versioned JSON file that describes a stored directory."""

from pathlib import Path
from typing import ClassVar, Self

import pydantic

from data_tfrecord.errors import InputError
from data_tfrecord.storage import atomic


class _VersionHeader(pydantic.BaseModel):
    version: int


class Manifest(pydantic.BaseModel):
    """The base class of manifests. A subclass sets the class attributes and adds its own fields.

    Attributes:
        FILE: The manifest's file name.
        KIND: The type of directory, for error messages.
        VERSION: The highest format version that this release reads.
        version: The format version of the stored directory.
    """

    FILE: ClassVar[str]
    KIND: ClassVar[str]
    VERSION: ClassVar[int]

    version: int

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read the manifest of `directory`. Raise `InputError` if it is missing, corrupt or too new."""
        path = directory / cls.FILE
        if not path.is_file():
            raise InputError(f"{directory}: not a {cls.KIND} directory: it has no {cls.FILE}")
        content = path.read_bytes()
        try:
            version = _VersionHeader.model_validate_json(content).version
            if version > cls.VERSION:
                raise InputError(
                    f"{path}: format version {version} is newer than this release reads "
                    f"({cls.VERSION}); upgrade ssgn-tf"
                )
            return cls.model_validate_json(content)
        except pydantic.ValidationError as error:
            first_error = error.errors()[0]
            description = " ".join([*map(str, first_error["loc"]), first_error["msg"]])
            raise InputError(f"{path}: corrupt manifest: {description}") from None

    def write(self, directory: Path) -> None:
        """Write the manifest into `directory` atomically."""
        atomic.write_text(directory / self.FILE, self.model_dump_json(indent=1) + "\n")
