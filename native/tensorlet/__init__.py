"""Five tensor calls with OpenMP and Metal kernels.

Inputs are buffers of uint8, uint32, int64 or float32, with any strides. `device` is "cpu" or "metal". A bad argument
raises IndexError, TypeError or ValueError before any kernel runs.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from typing import TYPE_CHECKING, SupportsFloat, SupportsIndex

from tensorlet import _core
from tensorlet._core import DeviceError, Tensor

if TYPE_CHECKING:
    from typing_extensions import Buffer

__all__ = ["DeviceError", "Tensor", "attention", "cast", "full", "gather", "mse_loss"]


def full(
    shape: SupportsIndex | Iterable[SupportsIndex], value: SupportsFloat, dtype: object, *, device: str = "cpu"
) -> Tensor:
    """A tensor that holds `value` everywhere."""
    if not isinstance(shape, tuple):
        shape = tuple(shape) if isinstance(shape, Iterable) else (shape,)
    return _core.full(shape, value, dtype, device)


def cast(x: Buffer, dtype: object, *, device: str = "cpu") -> Tensor:
    """A copy of `x` in another dtype. Integers wrap; floats truncate and saturate, and NaN becomes 0."""
    return _core.cast(x, dtype, device)


def gather(x: Buffer, indices: Buffer | list[int], axis: SupportsIndex = 0, *, device: str = "cpu") -> Tensor:
    """The slices of `x` at `indices` along `axis`, as numpy.take gives them. Negative indices count from the end."""
    if isinstance(indices, list):
        try:
            indices = array("q", indices)
        except OverflowError:
            raise IndexError("an index is out of range: it overflows 64 bits") from None
    return _core.gather(x, indices, axis, device)


def mse_loss(a: Buffer, b: Buffer, *, device: str = "cpu") -> float:
    """The mean of (a - b) ** 2 over two float32 tensors of one shape. NaN if they are empty."""
    return _core.mse_loss(a, b, device)


def attention(q: Buffer, k: Buffer, v: Buffer, scale: float | None = None, *, device: str = "cpu") -> Tensor:
    """softmax(q @ k.mT * scale) @ v, for float32 q [..., L, D], k [..., S, D] and v [..., S, E].

    `scale` defaults to 1 / sqrt(D).
    """
    return _core.attention(q, k, v, device) if scale is None else _core.attention(q, k, v, device, scale)
