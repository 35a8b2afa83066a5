"""A GPU that is too small, as a message."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from flaresynth.errors import FlaresynthError


@contextmanager
def naming_full_gpu(remedy: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise FlaresynthError(f"The GPU ran out of memory. {remedy}") from None
