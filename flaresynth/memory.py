"""Sparing the page faults of arrays that are freed and made again for every sample."""

import functools

import numpy as np

_BLOCK_BYTES = 31 * 2**20  # glibc ignores blocks of 32 MiB and more


@functools.cache
def keep_freed_memory() -> None:
    """glibc keeps twice the largest block yet freed (see mallopt), and returns the rest."""
    np.empty(_BLOCK_BYTES, np.uint8)
