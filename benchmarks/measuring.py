"""Time a command from start to exit, and watch its processes' memory."""

import json
import os
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.programs.timing import CLOCK_VARIABLE

CORES = sorted(os.sched_getaffinity(0))


class CommandFailedError(Exception):
    pass


class Run(NamedTuple):
    seconds: float
    megabytes: float
    """The peak resident memory of the largest process."""
    output: str

    @property
    def findings(self):
        """The JSON on the last line of its output."""
        return json.loads(self.output.splitlines()[-1])

    def per(self, count):
        return self._replace(seconds=self.seconds / count)

    def self_timed(self, key="seconds"):
        """Return this run with a time that the program measured, not that from start to exit."""
        return self._replace(seconds=self.findings[key])


def measure(command, cores, folder, environment, status=0):
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
        began = time.perf_counter()
        process = subprocess.Popen(
            command,
            stdout=output,
            stderr=messages,
            cwd=folder,
            env=environment,
            preexec_fn=lambda: os.sched_setaffinity(0, CORES[-cores:]),
        )
        ended, peaks = threading.Event(), [0]
        threading.Thread(
            target=_record_memory_peaks, args=(process.pid, ended, peaks), daemon=True
        ).start()
        _, ending, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if environment[CLOCK_VARIABLE] == "cpu":
            seconds = usage.ru_utime + usage.ru_stime
        process.returncode = os.waitstatus_to_exitcode(ending)
        ended.set()
        output.seek(0)
        messages.seek(0)
        if process.returncode != status:
            raise CommandFailedError(
                f"{command} gave {process.returncode}:\n{messages.read()[-3000:]}"
            )
        return Run(seconds, max(peaks) / 1e6, output.read())


def _record_memory_peaks(pid, ended, peaks):
    """Poll often at first, for short commands, and then rarely, to use little CPU time."""
    pause = 0.01
    while not ended.wait(pause):
        pause = min(1.1 * pause, 0.5)
        with suppress(psutil.NoSuchProcess, OSError):
            for each in (pid, *(child.pid for child in psutil.Process(pid).children(True))):
                lines = Path(f"/proc/{each}/status").read_text().splitlines()
                peaks += [1024 * int(line.split()[1]) for line in lines if "VmHWM" in line]
