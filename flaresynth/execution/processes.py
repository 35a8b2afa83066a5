"""The worker processes of a local run, which are started again if they die."""

import multiprocessing
import os
import queue
import signal
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

import loky
import psutil

from flaresynth.execution.depth_worker import DepthWorker, call_as
from flaresynth.progress import Progress
from flaresynth.resources import THREAD_VARIABLES
from flaresynth.start_up import postpone_garbage_collection

ATTEMPTS = 3
_CALLS_PER_GPU = 2  # One feeds the GPU, while the other finishes its task and prepares the next.
_POLL_SECONDS = 0.02
_WORKER_ENVIRONMENT = {
    **dict.fromkeys(THREAD_VARIABLES, "1"),
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # or loky mistakes a loaded model for a leak
}

_calls_in_threads: dict[str, Future[Any]] = {}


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


def _poll(ticket: str, call: tuple[Any, ...] | None) -> list[Any]:
    """In a worker, start any `call` on a thread. Return a list with its result once it has ended.

    loky runs one function at a time, so calls can overlap only if each returns soon.
    """
    if call:
        pool = ThreadPoolExecutor(1)
        _calls_in_threads[ticket] = pool.submit(*call)
        pool.shutdown(wait=False)
    has_ended = wait([_calls_in_threads[ticket]], _POLL_SECONDS).done
    return [_calls_in_threads.pop(ticket).result()] if has_ended else []


class WorkerDiedError(Exception):
    pass


class Process:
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

    @property
    def concurrent_calls(self) -> int:
        return _CALLS_PER_GPU if self.depth_worker and self.depth_worker.device != "cpu" else 1

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        for attempt in range(1, ATTEMPTS + 1):
            with self._lock:
                if self._closed:
                    break
                executor = self._executor = self._executor or loky.ProcessPoolExecutor(
                    1,
                    initializer=_set_up_process,
                    initargs=(os.getpid(),),
                    env=_WORKER_ENVIRONMENT,
                )
            try:
                return self._run(executor, (call_as, self.depth_worker, function, *arguments))
            except (loky.BrokenProcessPool, loky.process_executor.ShutdownExecutorError):
                if self._stop(executor) and attempt < ATTEMPTS and not self._closed:
                    self._progress.warn("A worker died. Its task is being run again.")
        raise WorkerDiedError

    def _run(self, executor: Any, call: tuple[Any, ...]) -> Any:
        def run(*words: Any) -> Any:
            with self._lock:
                future = executor.submit(*words)
            return future.result()

        if self.concurrent_calls == 1:
            return run(*call)
        ticket = uuid.uuid4().hex
        results = run(_poll, ticket, call)
        while not results:
            results = run(_poll, ticket, None)
        return results[0]

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._stop(self._executor)

    def _stop(self, executor: Any) -> bool:
        """Kill the executor's process. Return False if another call has done so already."""
        with self._lock:
            if executor is None or executor is not self._executor:
                return False
            feeder = getattr(executor._call_queue, "_thread", None)
            executor.shutdown(kill_workers=True)
            # loky does not wait for this daemon thread, which frees the queue's semaphores.
            # If the program ends halfway through that, loky warns of a leak.
            if feeder:
                feeder.join(timeout=1)
            self._executor = None
            return True


class Pool(ThreadPoolExecutor):
    """Hands each call to a free process, so that a death costs only that process's task."""

    def __init__(self, processes: list[Process]) -> None:
        # Every process gets its first call before any gets its second.
        places = [p for n in range(_CALLS_PER_GPU) for p in processes if n < p.concurrent_calls]
        super().__init__(len(places))
        self._free = queue.LifoQueue[Process]()
        for process in reversed(places):
            self._free.put(process)

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future[Any]:
        return super().submit(self._call, function, *arguments)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        process = self._free.get()
        try:
            return process.call(function, *arguments)
        finally:
            self._free.put(process)
