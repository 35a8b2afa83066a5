"""Time a command from start to exit, and watch its processes' memory. Linux only."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

FLARESYNTH = [sys.executable, "-m", "flaresynth"]


class Run(NamedTuple):
    seconds: float
    peak_megabytes: float
    """Of the largest process."""
    output: str


def measure(command, cores, **environment) -> Run:
    chosen = sorted(os.sched_getaffinity(0))[-cores:]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
        began, peak = time.perf_counter(), 0
        process = psutil.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=messages,
            env={**os.environ, **{name: str(value) for name, value in environment.items()}},
            preexec_fn=lambda: os.sched_setaffinity(0, chosen),
        )
        while True:
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                status = process.wait(0.5)
                break
            with suppress(psutil.NoSuchProcess, OSError):
                peak = max(peak, *map(_high_water, [process, *process.children(recursive=True)]))
        seconds = time.perf_counter() - began
        output.seek(0)
        messages.seek(0)
        if status:
            sys.exit(messages.read())
        return Run(seconds, peak / 1e6, output.read())


def _high_water(process) -> int:
    with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
        return sum(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))
