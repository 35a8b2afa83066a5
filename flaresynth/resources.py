"""What this job may use: cores, memory, open files and a temporary folder.

A container or a batch job can allow far less than the machine has.
"""

import ctypes
import functools
import math
import os
import platform
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
"""torch, NumPy and OpenCV size their thread pools by these when they are imported."""

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_LARGEST_TRACKED_BLOCK = 31 * 2**20  # glibc ignores blocks of 32 MiB and more


def usable_cores() -> int:
    """Count the cores that the CPU affinity, a container and Slurm all allow."""
    process = psutil.Process()
    has_affinity = hasattr(process, "cpu_affinity")  # macOS has none
    limits = [len(process.cpu_affinity()) if has_affinity else os.cpu_count() or 1]
    limits.append(_slurm_number("CPUS_PER_TASK") or _slurm_number("CPUS_ON_NODE"))
    for group in _cgroups("cpu"):
        quota = _numbers_in(group / "cpu.max") or [
            *_numbers_in(group / "cpu.cfs_quota_us"),
            *_numbers_in(group / "cpu.cfs_period_us"),
        ]
        if len(quota) == 2:
            limits.append(math.ceil(quota[0] / quota[1]))
    return min(limit for limit in limits if limit > 0)


def usable_memory() -> int:
    """Return the machine's free memory in bytes, or the job's limit if that is lower."""
    slurm_mebibytes = _slurm_number("MEM_PER_NODE") or (
        _slurm_number("MEM_PER_CPU") * _slurm_number("CPUS_ON_NODE")
    )
    limits = [psutil.virtual_memory().available, slurm_mebibytes * 2**20]
    for group in _cgroups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += _numbers_in(group / name)
    return min(limit for limit in limits if limit > 0)


def allow_open_files(count: int) -> int:
    """Raise the limit on open files if `count` more need that, and return how many of them fit."""
    if sys.platform == "win32":  # pipes do not count against a limit there
        return count
    import resource

    in_use = psutil.Process().num_fds()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= in_use + count:
        return count
    raised = soft + count if hard == resource.RLIM_INFINITY else min(soft + count, hard)
    with suppress(OSError, ValueError):  # macOS has a further limit of its own
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
        soft = raised
    return min(count, soft - in_use)


def private_temporary_folder() -> Path | None:
    """Return this user's folder for caches that cannot go in the home folder, if one can be made.

    numba and torch run code from their caches, so a folder that others can write to is not used.
    """
    try:
        if sys.platform == "win32":  # each user has a temporary folder there
            folder = Path(tempfile.gettempdir(), "flaresynth")
            folder.mkdir(exist_ok=True)
            return folder
        folder = Path(tempfile.gettempdir(), f"flaresynth-{os.getuid()}")
        folder.mkdir(0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return None
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o022
    return folder if is_private and stat.S_ISDIR(status.st_mode) else None


@functools.cache
def reuse_freed_memory(without_limit: bool = False) -> None:
    """Make glibc keep the memory of freed images, so that the next sample needs no new pages.

    glibc keeps up to twice the largest block that has been freed so far (see `man mallopt`). A
    training step on a CPU frees far more, so it needs `without_limit`. That lasts until exit.
    """
    import numpy as np

    np.empty(_LARGEST_TRACKED_BLOCK, np.uint8)
    if without_limit and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _LARGEST_TRACKED_BLOCK)


def _slurm_number(name: str) -> int:
    """Read one of Slurm's variables. 0 means that there is no limit."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _cgroups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's control group and its parents, whose limits all apply."""
    with suppress(OSError):  # only Linux has them
        for line in _OWN_CGROUPS.read_text("utf-8").splitlines():
            _, controllers, path = line.split(":", 2)
            # Version 2 names no controllers. Version 1 has one tree per list of controllers.
            if not controllers or controller in controllers.split(","):
                group = PurePosixPath(path.lstrip("/"))
                yield from (_CGROUP_ROOT / controllers / each for each in (group, *group.parents))


def _numbers_in(file: Path) -> list[int]:
    """Read a control group's file. One that is missing, or says "max", gives no numbers."""
    try:
        return [int(word) for word in file.read_text("ascii").split()]
    except (OSError, ValueError):
        return []
