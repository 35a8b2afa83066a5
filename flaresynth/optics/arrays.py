"""Array types, and the compiler settings of every pixel loop."""

import math
from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""Encoded RGB, height × width × 3."""
Linear = NDArray[np.float32]
"""Linear light, height × (width · 3): flat rows let the loops vectorise."""
Floats = NDArray[np.float64]

_LINE = 64  # bytes
_Function = TypeVar("_Function", bound=Callable[..., object])


def aligned_frames(*shape: int) -> Linear:
    """Uninitialised, and starting on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    spare = np.empty(size + _LINE // 4, np.float32)
    return spare[-spare.ctypes.data % _LINE // 4 :][:size].reshape(shape)


def kernel(function: _Function) -> _Function:
    """Compile a loop. No fast-math, so that every CPU rounds alike.

    numba's cache notices changes to a kernel's own file only: call no kernel of another file.
    """
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
