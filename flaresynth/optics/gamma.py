"""Tables for x^γ and x^(1/γ), which are far faster than a power per pixel."""

import functools

import numpy as np
from numpy.typing import NDArray

from flaresynth.optics.arrays import kernel

# The encoding table is indexed by a float32's exponent and the top 9 bits of its mantissa.
# That is within 0.13 of a level of the true power, so decoding and encoding change no level.
FLOAT_SHIFT = 14
WHITE_ENTRY = int(np.float32(1).view(np.uint32)) >> FLOAT_SHIFT


def decoding_table(gamma: float, steps: int = 1) -> NDArray[np.float64]:
    """Return the linear light of the encoded levels 0 to 255, with `steps` entries per level."""
    return _levels(steps) ** gamma


@functools.cache
def _levels(steps: int) -> NDArray[np.float64]:
    return np.linspace(0, 1, 255 * steps + 1)


def encoding_table(gamma: float, steps: int = 1) -> NDArray[np.uint16]:
    """Return a table that encodes a float32 in [0, 1] as its 8-bit level times `steps`.

    The index is the float's bits, shifted right by `FLOAT_SHIFT`.
    """
    top = 255 * steps
    thresholds = (((np.arange(top) + 0.5) / top) ** gamma).astype(np.float32)
    starts = (thresholds.view(np.int32) + (1 << FLOAT_SHIFT - 1)) >> FLOAT_SHIFT
    return _staircase(starts)


@kernel
def _staircase(starts: NDArray[np.int32]) -> NDArray[np.uint16]:
    table = np.full(WHITE_ENTRY + 1, len(starts), np.uint16)
    for level, stop in enumerate(starts):
        table[starts[level - 1] if level else 0 : stop] = level
    return table
