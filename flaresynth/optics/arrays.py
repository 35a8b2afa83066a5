"""Array types, and the compiler settings of every pixel loop."""

import functools
import math
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from flaresynth.resources import private_temporary_folder

Pixels = NDArray[np.uint8]
"""Encoded RGB, height × width × 3."""
LinearImage = NDArray[np.float32]
"""RGB in linear light, height × width × 3."""
LinearRows = NDArray[np.float32]
"""RGB in linear light, height × (width · 3). Compiled loops take this, as flat rows vectorise."""
Floats32 = NDArray[np.float32]
"""Any other float32 array, such as a depth map, a table or a filter's weights."""
Floats = NDArray[np.float64]

_CACHE_LINE_BYTES = 64
_Function = TypeVar("_Function", bound=Callable[..., object])


def aligned_frames(*shape: int) -> Floats32:
    """Allocate an uninitialised array that starts on a cache line, for faster vector loads."""
    size = math.prod(shape)
    spare = np.empty(size + _CACHE_LINE_BYTES // 4, np.float32)
    return spare[-spare.ctypes.data % _CACHE_LINE_BYTES // 4 :][:size].reshape(shape)


def kernel(function: _Function) -> _Function:
    """Compile a loop with numba. Fast-math stays off, so that every CPU rounds alike.

    A kernel must not call a kernel of another file: numba's cache would miss changes to that.
    """
    # The last two options skip work that no kernel needs, which is a tenth of compiling.
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True}
    jit = functools.partial(numba.njit, function, **options)
    # numba raises this error if it can write neither beside our source nor in the home folder.
    with suppress(RuntimeError):
        return cast(_Function, jit(cache=True))
    if folder := private_temporary_folder():
        numba.config.CACHE_DIR = str(folder / "numba")
    return cast(_Function, jit(cache=folder is not None))
