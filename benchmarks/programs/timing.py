"""Timing within a program, which leaves out its start-up."""

import os
import time

CLOCK_VARIABLE = "BENCHMARK_CLOCK"
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}


def timed(work, items):
    """Call `work` on each item, and return the mean seconds per item."""
    clock = CLOCKS[os.environ.get(CLOCK_VARIABLE, "wall")]
    began = clock()
    for item in items:
        work(item)
    return (clock() - began) / len(items)
