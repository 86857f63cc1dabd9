"""Load configs from YAML files, with `base` inheritance and `key=value` overrides."""

from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from data_tfrecord.errors import InputError
from ssgn_tf.config import ModelConfig
from ssgn_tf.config_overrides import Tree, apply_overrides, merge_mappings, scale_schedule, validate_config
from ssgn_tf.models.graph_vqa.config import GraphVQAConfig
from ssgn_tf.models.ssgn.config import SSGNConfig

_CONFIG_CLASSES: dict[str, type[ModelConfig]] = {"ssgn": SSGNConfig, "graph-vqa": GraphVQAConfig}


def load_config(source: str | Path, overrides: Iterable[str] = (), steps: int | None = None) -> ModelConfig:
    """Load and validate a config.

    Args:
        source: The name of a built-in config, or the path of a YAML file.
        overrides: `key=value` strings, as for `--set`, such as `"train.batch_size=32"`.
        steps: The number of training steps. The warm-up and the decay are scaled to match.

    Raises:
        InputError: If the file cannot be read, or a key or a value is invalid.
    """
    values = _read_with_bases(source, Path(), ())
    model_name = str(values.get("model", "ssgn"))
    if model_name not in _CONFIG_CLASSES:
        raise InputError(f"{source}: model: expected {' or '.join(_CONFIG_CLASSES)}, not {model_name!r}")
    config = validate_config(_CONFIG_CLASSES[model_name], values, source)
    if steps is not None:
        config = scale_schedule(config, steps)
    return apply_overrides(config, _parse_overrides(overrides), "--set")


def load_ssgn_config(
    source: str | Path, overrides: Iterable[str] = (), steps: int | None = None
) -> SSGNConfig:
    """Call `load_config`, and raise `InputError` if the config is not one of SSGN."""
    config = load_config(source, overrides, steps)
    if not isinstance(config, SSGNConfig):
        raise InputError(f"{source}: expected a config of SSGN, not of {config.model}")
    return config


def list_builtin_configs(subdirectory: str = "") -> dict[str, Path]:
    """Return the path of each YAML file that ships with the package, by name."""
    directory = Path(str(resources.files("ssgn_configs")), subdirectory)
    return {path.stem: path for path in sorted(directory.glob("*.yaml"))}


def read_yaml(path: Path) -> Any:
    """Parse a YAML file. Repeated keys and Python tags raise `InputError`."""
    return _parse_yaml(path.read_bytes(), path)


def to_yaml(config: ModelConfig) -> str:
    """Serialize every value of `config`, in a form that `load_config` reads."""
    return yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, default_flow_style=None)


def _parse_overrides(overrides: Iterable[str]) -> Tree:
    tree: Tree = {}
    for override in overrides:
        key, separator, text = override.partition("=")
        if not separator:
            raise InputError(f"--set {override}: expected key=value, such as train.batch_size=32")
        value = _parse_yaml(text, f"--set {override}")
        for name in reversed(key.strip().split(".")):
            value = {name: value}
        tree = merge_mappings(tree, value)
    return tree


def _read_with_bases(source: str | Path, directory: Path, visited_paths: tuple[Path, ...]) -> Tree:
    builtin_configs = list_builtin_configs()
    path = builtin_configs.get(str(source), directory / source)
    if not path.is_file():
        raise InputError(f"{source}: no such file, nor a built-in config ({', '.join(builtin_configs)})")
    if path.resolve() in visited_paths:
        raise InputError(f"{path}: `base` forms a cycle")
    tree = read_yaml(path)
    if not isinstance(tree, dict):
        raise InputError(f"{path}: expected keys and values, such as 'base: small'")
    base = tree.pop("base", None)
    if base is None:
        return tree
    return merge_mappings(_read_with_bases(str(base), path.parent, (*visited_paths, path.resolve())), tree)


class _UniqueKeyLoader(yaml.SafeLoader):
    """Rejects a repeated key, which would otherwise silently replace a whole section."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is repeated", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _parse_yaml(text: str | bytes, source: object) -> Any:
    try:
        return yaml.load(text, _UniqueKeyLoader)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark and isinstance(source, Path) else ""
        raise InputError(f"{source}{line}: invalid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: invalid YAML: {str(error).splitlines()[0]}") from None
