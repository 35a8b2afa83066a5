"""Runs tasks on this machine with Dask's multiprocessing scheduler, which opens no port."""

import functools
import multiprocessing
import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import cv2
import dask.local
import dask.multiprocessing
import loky
import psutil
from dask.callbacks import Callback

from flaresynth.errors import FlaresynthError
from flaresynth.execution.depth_worker import DepthWorker, call_as
from flaresynth.execution.devices import Device, find_gpus, report_gpus
from flaresynth.execution.runner import Phase, Runner, check_workers, run_in_worker
from flaresynth.progress import Progress, counted
from flaresynth.resources import THREAD_VARIABLES, allow_open_files, usable_cores, usable_memory
from flaresynth.sources.folder import Folder
from flaresynth.start_up import postpone_garbage_collection

_ATTEMPTS = 3
_BYTES_PER_WORKER = 500 * 10**6
_CPU_DEPTH_MODEL_BYTES = 2 * 10**9
_CPU_DEPTH_BYTES_PER_PHOTO = 10**9
_FILES_PER_WORKER = 7  # loky's pipes
_SPARE_FILES = 14  # for starting a worker, and for the main process's own reads and writes
_WORKER_ENVIRONMENT = {
    **dict.fromkeys(THREAD_VARIABLES, "1"),
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # or loky mistakes a loaded model for a leak
}


def _set_up_process(parent_id: int) -> None:
    postpone_garbage_collection()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the run
    if "fork" in multiprocessing.get_all_start_methods():
        # Nothing forks here. But libraries then make unnamed locks, which a kill does not leak.
        multiprocessing.set_start_method("fork", force=True)

    def exit_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_id)
            while parent.status() != psutil.STATUS_ZOMBIE and parent.is_running():
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


class _Process:
    """One worker process, which is started on first use and again if it dies.

    loky, unlike multiprocessing, does not run the user's script again in it.
    """

    # Processes start one at a time, since a start briefly needs more open files.
    _lock = threading.Lock()

    def __init__(self, progress: Progress) -> None:
        self.depth_worker: DepthWorker | None = None
        self._progress = progress
        self._executor: Any = None
        self._closed = False

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                with self._lock:
                    if self._closed:
                        break
                    self._executor = self._executor or loky.ProcessPoolExecutor(
                        1,
                        initializer=_set_up_process,
                        initargs=(os.getpid(),),
                        env=_WORKER_ENVIRONMENT,
                    )
                    future = self._executor.submit(call_as, self.depth_worker, function, *arguments)
                return future.result()
            except loky.BrokenProcessPool:
                self._stop()
                if attempt < _ATTEMPTS and not self._closed:
                    self._progress.warn("A worker died. Its task is being run again.")
        raise _WorkerDiedError

    def close(self) -> None:
        self._closed = True
        self._stop()

    def _stop(self) -> None:
        with self._lock:
            if self._executor:
                feeder = getattr(self._executor._call_queue, "_thread", None)
                self._executor.shutdown(kill_workers=True)
                # loky does not wait for this daemon thread, which frees the queue's semaphores.
                # If the program ends halfway through that, loky warns of a leak.
                if feeder:
                    feeder.join(timeout=1)
            self._executor = None


class _WorkerDiedError(Exception):
    pass


class _Pool(ThreadPoolExecutor):
    """Hands each call to a free process, so that a death costs only that process's task."""

    def __init__(self, processes: list[_Process]) -> None:
        super().__init__(len(processes))
        self._free = queue.LifoQueue[_Process]()
        for process in reversed(processes):
            self._free.put(process)

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future[Any]:
        return super().submit(self._call, function, *arguments)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        process = self._free.get()
        try:
            return process.call(function, *arguments)
        finally:
            self._free.put(process)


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
        self._processes: list[_Process] = []
        self._depth_processes: list[_Process] = []

    def _workers(self) -> list[_Process]:
        self._processes = self._processes or [
            _Process(self.progress) for _ in range(self._process_count)
        ]
        return self._processes

    def start_workers(self, tasks: int, warm_up: Callable[[], None]) -> None:
        if (count := min(tasks, self._process_count)) > 1:
            pool = _Pool(self._workers())
            for _ in range(count):
                pool.submit(warm_up)  # whatever makes this fail will make a task fail too
            pool.shutdown(wait=False)

    def choose_depth_workers(self) -> list[DepthWorker]:
        self.close()  # the model needs the idle workers' memory and open files
        # torch stays out of this process: a DataLoader could not fork it after CUDA had started.
        first = _Process(self.progress)
        self._depth_processes = [first]
        found = first.call(find_gpus, self.device)
        report_gpus(found, self.device, "on this machine", self.progress)
        gpus = list(found.usable.values())
        workers = [DepthWorker(gpu, max(2, self.cores // len(gpus))) for gpu in gpus]
        if not workers:
            photos = (usable_memory() - _CPU_DEPTH_MODEL_BYTES) // _CPU_DEPTH_BYTES_PER_PHOTO
            workers = [DepthWorker("cpu", max(1, min(self.cores, photos)))]
        workers = workers[: 1 + _processes_allowed(len(workers) - 1)]
        self._depth_processes += [_Process(self.progress) for _ in workers[1:]]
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

        callbacks = [Callback(pretask=before, posttask=after)._callback]
        if not depth and min(self._process_count, len(phase.tasks)) == 1:
            # A single worker would only add the time that it takes to start.
            graph: Any = {key: (task.work,) for key, task in phase.tasks.items()}
            with _opencv_threads(self.cores):
                dask.local.get_sync(graph, list(graph), callbacks=callbacks)
            return
        graph = {k: (functools.partial(run_in_worker, t.work),) for k, t in phase.tasks.items()}
        pool = _Pool(self._depth_processes if depth else self._workers())
        try:
            dask.multiprocessing.get(
                graph,
                list(graph),
                pool=pool,
                chunksize=1,
                optimize_graph=False,
                callbacks=callbacks,
            )
        except _WorkerDiedError:
            labels = "; ".join(phase.tasks[key].label for key in sorted(running))
            raise FlaresynthError(
                f"A worker died {_ATTEMPTS} times on one of these tasks: {labels}. If memory ran "
                "out, run the command again with fewer --workers."
            ) from None
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            _close_all(self._depth_processes)  # frees the model's memory

    def require_visible(self, probes: dict[str, Callable[[], object]]) -> None:
        """Local workers see what this process sees."""

    def require_shared(self, folders: dict[str, Folder]) -> None:
        """Local workers use this process's folders."""

    def close(self) -> None:
        _close_all(self._processes)
        _close_all(self._depth_processes)


def _close_all(processes: list[_Process]) -> None:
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
