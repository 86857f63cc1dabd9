"""Reads MMF's region features from a directory of `.npy` files, or an LMDB database."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from data_tfrecord.errors import InputError, SetupError, convert_parse_errors, prefix_errors, require_extra
from data_tfrecord.readers.mmf import pickles

_KEYS_PER_TRANSACTION = 128


class FeatureStore:
    """The features at `path`. Keys are matched by path suffix, because releases differ in their prefixes."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise SetupError(f"{path}: no such file or directory")
        self.path = path
        self._is_lmdb = path.is_file() or (path / "data.mdb").is_file()
        self._keys: dict[str, list[str]] = defaultdict(list)
        for key in self._list_keys():
            self._keys[_split_key(key)[-1]].append(key)
        if not self._keys:
            raise SetupError(f"{path}: contains neither .npy files nor an LMDB database of features")

    def read_entry(self, names: Sequence[str]) -> dict[str, Any]:
        """Return `features` and their metadata for the first of `names` that matches exactly one key."""
        key = self._find_key(names)
        if self._is_lmdb:
            with self._open_transaction() as transaction, prefix_errors(f"{self.path}: {key}"):
                stored_value = pickles.load_bytes(transaction.get(key.encode()))
            info: dict[str, Any] = {}
        else:
            stored_value = pickles.load_file(self.path / key)
            info_path = self.path / f"{key.removesuffix('.npy')}_info.npy"
            info = pickles.load_file(info_path) if info_path.is_file() else {}
        with prefix_errors(f"{self.path}: {key}"), convert_parse_errors("MMF's features"):
            entry = {
                **info,
                **(stored_value if isinstance(stored_value, dict) else {"features": stored_value}),
            }
            entry["features"] = np.asarray(entry["features"], np.float32)
            if entry["features"].size and entry["features"].ndim != 2:
                raise InputError(f"expected one row per region, got shape {entry['features'].shape}")
        return entry

    def _find_key(self, names: Sequence[str]) -> str:
        ambiguous_keys: list[str] = []
        for name_parts in map(_split_key, names):
            keys = [
                key
                for key in self._keys.get(name_parts[-1], [])
                if _have_common_suffix(_split_key(key), name_parts)
            ]
            if len(keys) == 1:
                return keys[0]
            ambiguous_keys = ambiguous_keys or keys
        if ambiguous_keys:
            raise InputError(f"{self.path}: both {ambiguous_keys[0]} and {ambiguous_keys[1]} match the image")
        raise InputError(f"{self.path}: no features for {names[-1]}")

    def _list_keys(self) -> list[str]:
        if not self._is_lmdb:
            files = (file for file in self.path.rglob("*.npy") if not file.name.endswith("_info.npy"))
            return sorted(file.relative_to(self.path).as_posix() for file in files)
        keys: list[bytes] = []
        while True:
            with self._open_transaction() as transaction:
                cursor = transaction.cursor()
                if not cursor.set_range(keys[-1] + b"\0" if keys else b""):
                    return [key.decode(errors="replace") for key in keys if key != b"keys"]
                keys += islice(cursor.iternext(values=False), _KEYS_PER_TRANSACTION)

    @contextmanager
    def _open_transaction(self) -> Iterator[Any]:
        """Open the database for one read. While it stays mapped, every page that was read is resident."""
        with require_extra("mmf"):
            import lmdb

        options = {"readonly": True, "lock": False, "readahead": False, "subdir": self.path.is_dir()}
        try:
            with lmdb.open(str(self.path), **options) as database:
                # Reading past the end of a truncated file would kill the process with SIGBUS.
                file = self.path / "data.mdb" if self.path.is_dir() else self.path
                if file.stat().st_size < (database.info()["last_pgno"] + 1) * database.stat()["psize"]:
                    raise SetupError(f"{file}: the database is truncated")
                with database.begin() as transaction:
                    yield transaction
        except lmdb.Error as error:
            raise SetupError(f"{self.path}: not an LMDB database: {error}") from None


def _split_key(name: str) -> tuple[str, ...]:
    path = PurePosixPath(name)
    has_file_suffix = path.suffix.lower() in (".npy", ".jpg", ".jpeg", ".png")
    return (*path.parts[:-1], path.stem if has_file_suffix else path.name)


def _have_common_suffix(parts: tuple[str, ...], other_parts: tuple[str, ...]) -> bool:
    length = min(len(parts), len(other_parts))
    return parts[-length:] == other_parts[-length:]
