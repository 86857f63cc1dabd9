"""Ablation table definitions: named config overrides, from a YAML file or a built-in table."""

from pathlib import Path
from typing import Any, Self

import pydantic

from data_tfrecord.errors import InputError
from ssgn_tf.config import BaseConfig
from ssgn_tf.config_files import list_builtin_configs, read_yaml


class AblationVariant(BaseConfig):
    """A row of an ablation table.

    Attributes:
        config: The overrides of the base config.
        paper: The score that the paper reports for this row, if any.
    """

    config: dict[str, Any]
    paper: float | None = None


class AblationTable(BaseConfig):
    """An ablation table.

    Attributes:
        rows: The variants, by name.
        reference: The name of the row that the others are compared with. The default is the first row.
    """

    rows: dict[str, AblationVariant] = pydantic.Field(min_length=1)
    reference: str | None = None

    model_config = BaseConfig.model_config | pydantic.ConfigDict(coerce_numbers_to_str=True)

    @pydantic.model_validator(mode="after")
    def _validate_reference(self) -> Self:
        if self.reference not in (None, *self.rows):
            raise ValueError(f"`reference` must name a row. Received: reference={self.reference!r}")
        return self

    @property
    def reference_row(self) -> str:
        """The name of the reference row, with the default applied."""
        return self.reference or next(iter(self.rows))


def load_table(name_or_path: str | Path) -> AblationTable:
    """Load a built-in table by its case-insensitive name, or a YAML file by its path."""
    builtin_tables = list_builtin_configs("tables")
    path = builtin_tables.get(str(name_or_path).lower(), Path(name_or_path))
    if not path.is_file():
        raise InputError(f"{name_or_path}: no such file or built-in table ({', '.join(builtin_tables)})")
    try:
        return AblationTable.model_validate(read_yaml(path))
    except pydantic.ValidationError as error:
        first_error = error.errors()[0]
        location = "".join(f"{key}: " for key in first_error["loc"])
        cause = first_error["msg"].removeprefix("Value error, ")
        raise InputError(
            f"{path}: {location}{cause}; expected rows: {{NAME: {{config: OVERRIDES}}}}"
        ) from None
