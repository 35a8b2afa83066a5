"""Random choices as a pure function of a key, such as (seed, split, index, stage).

The bits come from BLAKE2b and the distributions are computed here, so a new release of a library
cannot change the values.
"""

import hashlib
import math
import struct
from collections.abc import Iterable, Sequence, Set
from itertools import accumulate
from statistics import NormalDist
from typing import TypeVar

_Option = TypeVar("_Option")


def _bits(key: str) -> int:
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest(), "little")


def round_to_float32(value: float) -> float:
    """Round a drawn value, so that the stored float32 is exactly the value that was rendered."""
    return float(struct.unpack("f", struct.pack("f", value))[0])


class Draws:
    """A stream of random values. Each method advances it by one step, whatever its arguments."""

    def __init__(self, *key: int | str) -> None:
        self._key = "/".join(map(str, key))
        self._step = 0

    def bits(self) -> int:
        """Draw a 64-bit unsigned integer, for example to use as a seed."""
        self._step += 1
        return _bits(f"{self._key}/{self._step}")

    def unit(self) -> float:
        """Draw a number uniformly from the open interval (0, 1)."""
        return ((self.bits() >> 12) + 0.5) / 2**52

    def uniform(self, low: float, high: float) -> float:
        return round_to_float32(low + (high - low) * self.unit())

    def log_uniform(self, low: float, high: float) -> float:
        return round_to_float32(low * math.exp(math.log(high / low) * self.unit()))

    def integer(self, low: float, high: float) -> int:
        """Draw an integer from `low` to `high`, both included."""
        low, high = math.ceil(low), math.floor(high)  # a `Range` holds floats
        return low + (self.bits() * (high - low + 1) >> 64)

    def chance(self, probability: float) -> bool:
        """Return True with this probability."""
        return self.unit() < probability

    def normal(self, mean: float = 0, deviation: float = 1) -> float:
        return mean + deviation * NormalDist().inv_cdf(self.unit())

    def choice(self, options: Iterable[_Option]) -> _Option:
        """Draw one of the options, such as a list's items or an Enum's members."""
        if isinstance(options, Set):
            raise TypeError("a set has another order in each process, so give a list")
        listed = list(options)
        return listed[self.integer(0, len(listed) - 1)]

    def weighted(self, weights: Sequence[float]) -> int:
        """Draw an index into `weights`, with a probability proportional to its weight."""
        limits = list(accumulate(weights))
        point = self.unit() * limits[-1]
        return next(index for index, limit in enumerate(limits) if point <= limit)


def shuffled(index: int, count: int, *key: int | str) -> int:
    """Return item `index` of an endless series of shuffles of range(count), without a table.

    A Feistel network permutes the numbers below the next power of four. It is applied again until
    the result is below `count`.
    """
    lap, position = divmod(index, count)
    half = max(1, ((count - 1).bit_length() + 1) // 2)
    mask, lap_key = (1 << half) - 1, "/".join(map(str, (*key, lap)))
    while True:
        left, right = position >> half, position & mask
        for turn in range(6):
            left, right = right, left ^ _bits(f"{lap_key}/{turn}/{right}") & mask
        position = left << half | right
        if position < count:
            return position
