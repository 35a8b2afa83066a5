"""The clock inside a program."""

import time


def timed(work, items):
    """Seconds an item."""
    began = time.perf_counter()
    for item in items:
        work(item)
    return (time.perf_counter() - began) / len(items)
