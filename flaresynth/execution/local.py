"""Runs tasks on this machine with Dask's multiprocessing scheduler, which opens no port."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import cv2
import dask.local
import dask.multiprocessing
from dask.callbacks import Callback

from flaresynth.errors import FlaresynthError
from flaresynth.execution.depth_worker import DepthWorker, import_libraries
from flaresynth.execution.devices import Device, find_gpus, report_gpus
from flaresynth.execution.processes import ATTEMPTS, Pool, Process, WorkerDiedError
from flaresynth.execution.runner import Phase, Runner, check_workers, run_in_worker
from flaresynth.progress import Progress, counted
from flaresynth.resources import allow_open_files, usable_cores, usable_memory
from flaresynth.sources.folder import Folder

_BYTES_PER_WORKER = 500 * 10**6
_CPU_DEPTH_MODEL_BYTES = 2 * 10**9
_CPU_DEPTH_BYTES_PER_PHOTO = 10**9
_FILES_PER_WORKER = 7  # loky's pipes
_SPARE_FILES = 14  # for starting a worker, and for the main process's own reads and writes


class LocalRunner(Runner):
    def __init__(self, workers: int | None, device: Device, progress: Progress) -> None:
        super().__init__(device, progress)
        check_workers(workers)
        self.cores = workers or usable_cores()
        wanted = workers or max(1, min(self.cores, usable_memory() // _BYTES_PER_WORKER))
        self._process_count = _processes_allowed(wanted)
        if self._process_count < self.cores:
            files = self._process_count < wanted
            limit = "the limit on open files (ulimit -n)" if files else "the free memory"
            used = counted(self._process_count, "worker")
            progress.say(f"Using {used} instead of {self.cores}, because of {limit}.")
        self._processes: list[Process] = []
        self._depth_processes: list[Process] = []
        self._memory_without_model = 0
        self._expects_depth = False
        self._depth_start_up: Future[None] | None = None

    def _workers(self) -> list[Process]:
        self._processes = self._processes or [
            Process(self.progress) for _ in range(self._process_count)
        ]
        return self._processes

    def start_workers(self, tasks: int, warm_up: Callable[[], None]) -> None:
        if (count := min(tasks, self._process_count)) > 1:
            pool = Pool(self._workers())
            for _ in range(count):
                pool.submit(warm_up)  # whatever makes this fail will make a task fail too
            pool.shutdown(wait=False)

    @contextmanager
    def expecting_depth(self) -> Iterator[None]:
        self._expects_depth = True
        try:
            yield
        finally:
            self._expects_depth = False

    def start_depth_worker(self, start_up: Callable[[], None]) -> bool:
        count = self._process_count
        has_room = (
            self.cores > 1
            and usable_memory() > count * _BYTES_PER_WORKER + _CPU_DEPTH_MODEL_BYTES
            and _processes_allowed(count + 1) > count
        )
        if has_room:
            pool = Pool([self._first_depth_process()])
            self._depth_start_up = pool.submit(run_in_worker, start_up)
            pool.shutdown(wait=False)
        return has_room

    def _first_depth_process(self) -> Process:
        if not self._depth_processes:
            self._memory_without_model = usable_memory()
        self._depth_processes = self._depth_processes[:1] or [Process(self.progress)]
        return self._depth_processes[0]

    def _check_depth_start_up(self, wait: bool = False) -> None:
        """Raise the error of a model that could not be loaded, so that the run stops early."""
        if self._depth_start_up and (wait or self._depth_start_up.done()):
            start_up, self._depth_start_up = self._depth_start_up, None
            if isinstance(error := start_up.exception(), FlaresynthError):
                raise error  # Any other error will happen again in a depth task.

    def choose_depth_workers(self) -> list[DepthWorker]:
        _close_all(self._processes)  # the model needs the idle workers' memory and open files
        self._check_depth_start_up(wait=True)
        # torch stays out of this process: a DataLoader could not fork it after CUDA had started.
        found = self._first_depth_process().call(find_gpus, self.device)
        report_gpus(found, self.device, "on this machine", self.progress)
        gpus = list(found.usable.values())
        workers = [DepthWorker(gpu, max(2, self.cores // len(gpus))) for gpu in gpus]
        if not workers:
            memory = max(usable_memory(), self._memory_without_model)
            photos = (memory - _CPU_DEPTH_MODEL_BYTES) // _CPU_DEPTH_BYTES_PER_PHOTO
            workers = [DepthWorker("cpu", max(1, min(self.cores, photos)))]
        workers = workers[: 1 + _processes_allowed(len(workers) - 1)]
        self._depth_processes += [Process(self.progress) for _ in workers[1:]]
        for process, worker in zip(self._depth_processes, workers, strict=True):
            process.depth_worker = worker
        return workers

    def _compute(self, phase: Phase, depth: bool) -> None:
        running = set()

        def before(key: str, *_: Any) -> None:
            running.add(key)
            phase.start(key)

        def after(key: str, result: Any, *_: Any) -> None:
            running.discard(key)
            phase.finish(key, result)
            self._check_depth_start_up()

        callbacks = [Callback(pretask=before, posttask=after)._callback]
        if not depth and min(self._process_count, len(phase.tasks)) == 1:
            # A single worker would only add the time that it takes to start.
            graph: Any = {key: (task.work,) for key, task in phase.tasks.items()}
            with _opencv_threads(self.cores):
                dask.local.get_sync(graph, list(graph), callbacks=callbacks)
            return
        if self._expects_depth and not self._depth_processes:
            self.start_depth_worker(import_libraries)
        graph = {k: (functools.partial(run_in_worker, t.work),) for k, t in phase.tasks.items()}
        pool = Pool(self._depth_processes if depth else self._workers())
        try:
            dask.multiprocessing.get(
                graph,
                list(graph),
                pool=pool,
                chunksize=1,
                optimize_graph=False,
                callbacks=callbacks,
            )
        except WorkerDiedError:
            labels = "; ".join(phase.tasks[key].label for key in sorted(running))
            raise FlaresynthError(
                f"A worker died {ATTEMPTS} times on one of these tasks: {labels}. If memory ran "
                "out, run the command again with fewer --workers."
            ) from None
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            if depth:
                _close_all(self._depth_processes)  # frees the model's memory

    def require_visible(self, probes: dict[str, Callable[[], object]]) -> None:
        """Local workers see what this process sees."""

    def require_shared(self, folders: dict[str, Folder]) -> None:
        """Local workers use this process's folders."""

    def close(self) -> None:
        _close_all(self._processes)
        _close_all(self._depth_processes)


def _close_all(processes: list[Process]) -> None:
    while processes:
        processes.pop().close()


def _processes_allowed(wanted: int) -> int:
    """Return how many of the wanted processes fit under the limit on open files; at least one."""
    files = allow_open_files(wanted * _FILES_PER_WORKER + _SPARE_FILES)
    return max(1, (files - _SPARE_FILES) // _FILES_PER_WORKER)


@contextmanager
def _opencv_threads(most: int) -> Iterator[None]:
    before = cv2.getNumThreads()
    cv2.setNumThreads(min(before, most))
    try:
        yield
    finally:
        cv2.setNumThreads(before)
