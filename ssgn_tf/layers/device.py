"""The type of device that layers tune their computation for. It changes the speed, but not the results."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from ssgn_tf.layers import backend

type DeviceType = Literal["cpu", "gpu"]

_device_type: ContextVar[DeviceType | None] = ContextVar("device_type", default=None)


def get_device_type() -> DeviceType:
    """Return the type that `use_device_type` selected or, by default, "gpu" if the backend can use one."""
    return _device_type.get() or ("gpu" if backend.has_gpu() else "cpu")


@contextmanager
def use_device_type(device_type: DeviceType) -> Iterator[None]:
    """Tune the functions that are traced or run eagerly in this context for `device_type`."""
    token = _device_type.set(device_type)
    try:
        yield
    finally:
        _device_type.reset(token)
