"""Fitting a run to its machine: the device, precision, compilation, threads and workers."""

import os
import shutil
import sysconfig
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path

import cv2
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.state import AcceleratorState, is_initialized

from flaresynth.errors import InputError
from flaresynth.execution.devices import Device, choose_device
from flaresynth.resources import allow_open_files, reuse_freed_memory, usable_cores, usable_memory
from flaresynth.training.config.settings import TrainConfig

# The other processes wait while the first estimates depth for a whole folder of photos.
_LONGEST_WAIT = timedelta(hours=48)
_STEPS_WORTH_COMPILING = 2000
_SHARED_MEMORY = Path("/dev/shm")
_BYTES_PER_WORKER, _FILES_PER_WORKER, _OWN_FILES = 750 * 10**6, 16, 32
_BATCHES_PER_WORKER = 3  # two that wait, and one that is being made


def start_accelerator(
    config: TrainConfig, device: Device, trackers: list[str], tracker_folder: Path
) -> Accelerator:
    chosen = choose_device(device)
    if is_initialized() and AcceleratorState().device.type != chosen:
        raise InputError(
            f"This process has trained on {AcceleratorState().device.type}, and Accelerate cannot "
            f"move to {chosen}. Start a new Python process."
        )
    may_skip_layers = not config.network.plugin.is_shipped()
    accelerator = Accelerator(
        cpu=chosen == "cpu",
        mixed_precision="no",  # the config decides, not the launcher
        log_with=list(trackers) or None,
        project_dir=str(tracker_folder),
        kwargs_handlers=[
            InitProcessGroupKwargs(timeout=_LONGEST_WAIT),
            DistributedDataParallelKwargs(find_unused_parameters=may_skip_layers),
        ],
    )
    if config.batch_size % accelerator.num_processes:
        raise InputError(
            f"batch_size is {config.batch_size} in all, which {accelerator.num_processes} "
            "processes cannot share equally. Set it to a multiple of their number."
        )
    # The processes on one machine share the job's cores, and OpenCV counts the host's.
    torch.set_num_threads(min(torch.get_num_threads(), _own_cores()))
    cv2.setNumThreads(min(cv2.getNumThreads(), _own_cores()))
    if accelerator.device.type == "cuda":
        torch.backends.cudnn.benchmark = True  # every batch has the same shape
    elif accelerator.device.type == "cpu":
        reuse_freed_memory(without_limit=True)
    return accelerator


def default_workers(config: TrainConfig, device: torch.device) -> int:
    """Choose the number of loading processes. On a CPU, the network needs most of the cores."""
    cores = _own_cores()
    wanted = min(cores // 4, 4) if device.type == "cpu" else min(cores - 1, 12)
    limits = [
        wanted,
        usable_memory() // _local_processes() // _BYTES_PER_WORKER - 1,
        (allow_open_files(_FILES_PER_WORKER * wanted + _OWN_FILES) - _OWN_FILES)
        // _FILES_PER_WORKER,
    ]
    if _SHARED_MEMORY.is_dir():  # batches travel through it, and Docker gives only 64 MB
        batch_bytes = config.batch_size * 9 * config.size**2  # three RGB layers
        limits.append(
            shutil.disk_usage(_SHARED_MEMORY).free // batch_bytes // _BATCHES_PER_WORKER - 1
        )
    return max(0, min(limits))


def _local_processes() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def _own_cores() -> int:
    return max(1, usable_cores() // _local_processes())


def choose_precision(config: TrainConfig, device: torch.device) -> torch.dtype:
    name: str = config.machine.precision
    if name == "auto" and device.type == "cuda":
        name = "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    return {"bfloat16": torch.bfloat16, "float16": torch.float16}.get(name, torch.float32)


def should_compile(config: TrainConfig, device: torch.device) -> bool:
    if config.machine.compile != "auto":
        return config.machine.compile
    # Triton needs a GPU of the Volta generation or later.
    able = (
        device.type == "cuda" and find_spec("triton") and torch.cuda.get_device_capability()[0] >= 7
    )
    # It also builds a C extension, which slim containers cannot do.
    compiler = any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang")))
    headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    return bool(able) and compiler and headers and config.steps >= _STEPS_WORTH_COMPILING
