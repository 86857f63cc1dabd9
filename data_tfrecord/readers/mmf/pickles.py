"""A restricted unpickler for MMF's files, which builds only built-in data types and NumPy arrays."""

import io
import pickle
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from data_tfrecord.errors import InputError, prefix_errors

_ALLOWED_DTYPE_KINDS = "biufSUO"


class _DTypeProxy:
    """Replaces `numpy.dtype`, whose `__setstate__` lets a file have raw bytes interpreted as pointers."""

    def __init__(self, name: str, *_: object) -> None:
        self.dtype = np.dtype(name)
        if self.dtype.kind not in _ALLOWED_DTYPE_KINDS:
            raise InputError(f"disallowed dtype {name!r} in a pickle")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _ArrayProxy(np.ndarray):
    """Replaces `numpy.ndarray`, and accepts only contents that match the shape."""

    def __new__(cls, *_: object) -> _ArrayProxy:
        return super().__new__(cls, 0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype_proxy, is_fortran_order, contents = state[-4:]
        if self.size or (dtype_proxy.dtype.hasobject and len(contents) != np.prod(shape)):
            raise InputError("corrupt pickle: an array's contents do not match its shape")
        super().__setstate__((1, shape, dtype_proxy.dtype, is_fortran_order, contents))


def _encode_latin1(text: str | bytes, _encoding: str = "latin1") -> bytes:
    return text.encode("latin1") if isinstance(text, str) else text


def _build_scalar(dtype_proxy: _DTypeProxy, data: str | bytes) -> object:
    return np.frombuffer(_encode_latin1(data), dtype_proxy.dtype).item() if dtype_proxy.dtype.itemsize else ""


def _build_array(data: bytes, dtype_proxy: _DTypeProxy, shape: tuple[int, ...], order: str) -> _ArrayProxy:
    array = _ArrayProxy()
    array.__setstate__((shape, dtype_proxy, order == "F", bytes(data)))
    return array


_ALLOWED_GLOBALS: dict[str, object] = {
    "numpy.dtype": _DTypeProxy,
    "numpy.ndarray": _ArrayProxy,
    "numpy.core.multiarray._reconstruct": _ArrayProxy,
    "numpy.core.multiarray.scalar": _build_scalar,
    "numpy.core.numeric._frombuffer": _build_array,
    # Protocol 2 encodes bytes with these two callables.
    "_codecs.encode": _encode_latin1,
    "__builtin__.bytes": lambda: b"",
    "collections.OrderedDict": OrderedDict,
}


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        constructor = _ALLOWED_GLOBALS.get(f"{module.replace('numpy._core', 'numpy.core')}.{name}")
        if constructor is None:
            raise InputError(f"disallowed global {module}.{name} in a pickle; only NumPy arrays are loaded")
        # Return a new wrapper, because a pickle can set attributes on the returned object.
        return lambda *arguments: constructor(*arguments)  # type: ignore[operator]


def load_bytes(data: bytes) -> Any:
    """Unpickle `data`. A disallowed callable or a corrupt pickle raises `InputError`."""
    return _load_pickle(io.BytesIO(data))


def load_file(path: Path) -> Any:
    """Load a `.npy` file or a pickle. A zero-dimensional object array is unwrapped."""
    with path.open("rb") as file, prefix_errors(path):
        is_npy = file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX
        file.seek(0)
        if not is_npy:
            return _load_pickle(file)
        try:
            read_header = (
                npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            )
            if not read_header(file)[2].hasobject:
                file.seek(0)
                return np.load(file, allow_pickle=False)
        except (ValueError, MemoryError) as error:
            raise InputError(f"corrupt .npy file: {str(error).splitlines()[0]}") from None
        value = _load_pickle(file)
        return value.item() if isinstance(value, np.ndarray) and not value.ndim else value


def _load_pickle(file: IO[bytes]) -> Any:
    try:
        # Python 2 wrote the oldest of these files, so their strings are Latin-1.
        return _RestrictedUnpickler(file, encoding="latin1").load()
    except InputError:
        raise
    except Exception as error:  # corrupt bytes can make the unpickler raise nearly any exception
        raise InputError(f"corrupt pickle: {error}") from None
