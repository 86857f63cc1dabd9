"""Validate, override and compare configs."""

import difflib
import math
from collections.abc import Mapping
from typing import Any

import pydantic

from data_tfrecord.errors import InputError
from ssgn_tf.config import ModelConfig

Tree = dict[str, Any]


def apply_overrides[C: ModelConfig](config: C, overrides: Mapping[str, Any], source: object = "config") -> C:
    """Return a validated copy of `config` with new values.

    Args:
        config: The config to copy.
        overrides: A nested mapping, such as `{"train": {"steps": 10}}`.
        source: Where `overrides` came from, for error messages.
    """
    return validate_config(type(config), merge_mappings(config.model_dump(), overrides), source)


def scale_schedule[C: ModelConfig](config: C, step_count: int) -> C:
    """Return `config` with `step_count` training steps, and with its warm-up and decay scaled to match."""
    scale = step_count / config.train.steps
    schedule = {
        "steps": step_count,
        "epochs": None,
        "warmup_steps": round(config.train.warmup_steps * scale),
        "decay_steps": [round(step * scale) for step in config.train.decay_steps],
    }
    return apply_overrides(config, {"train": schedule}, "--steps")


def resolve_epochs[C: ModelConfig](config: C, example_count: int) -> C:
    """Convert `train.epochs` over `example_count` examples to a schedule of at most `train.steps` steps."""
    train = config.train
    if train.epochs is None:
        return config
    step_count = math.ceil(train.epochs * max(example_count / train.batch_size, 1))
    return scale_schedule(config, min(step_count, train.steps))


def diff_configs(old_config: ModelConfig, new_config: ModelConfig) -> list[str]:
    """Return one line, starting with the dotted key, for each value that differs."""
    old_values, new_values = (
        _flatten_tree(config.model_dump(mode="json")) for config in (old_config, new_config)
    )
    keys = old_values if old_config.model == new_config.model else ["model"]
    return [
        f"{key} was {old_values[key]}, not {new_values[key]}"
        for key in keys
        if old_values[key] != new_values[key]
    ]


def merge_mappings(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> Tree:
    """Merge two nested mappings recursively. The values of `overrides` take precedence."""
    merged = dict(base)
    for key, value in overrides.items():
        is_nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = merge_mappings(base[key], value) if is_nested else value
    return merged


def validate_config[C: ModelConfig](config_class: type[C], tree: Tree, source: object) -> C:
    """Build a `config_class` from `tree`, or raise `InputError` with `source` and the first invalid key."""
    try:
        return config_class.model_validate(tree)
    except pydantic.ValidationError as error:
        first_error = error.errors()[0]
        key, value = ".".join(map(str, first_error["loc"])), first_error["input"]
        if first_error["type"] == "extra_forbidden":
            defaults = _flatten_tree(config_class.model_construct().model_dump())
            matches = difflib.get_close_matches(key.lower(), [*config_class.model_fields, *defaults], n=1)
            hint = f": did you mean {matches[0]!r}?" if matches else ""
            raise InputError(f"{source}: unknown key {key!r}{hint}") from None
        message = first_error["msg"].removeprefix("Value error, ")
        received = "" if isinstance(value, dict) else f", not {value!r}"
        raise InputError(f"{source}: {key}: {message}{received}") from None


def _flatten_tree(tree: Tree) -> Tree:
    flattened: Tree = {}
    for key, value in tree.items():
        children = _flatten_tree(value) if isinstance(value, dict) else {}
        flattened |= {f"{key}.{name}": leaf for name, leaf in children.items()} or {key: value}
    return flattened
