"""Tasks, and what local and cluster runs share: progress, errors and the check for stalls."""

import statistics
import threading
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from flaresynth.errors import FlaresynthError, InputError
from flaresynth.execution.depth_worker import DepthWorker
from flaresynth.execution.devices import Device, check_device
from flaresynth.progress import Progress
from flaresynth.sources.folder import Folder

Result = TypeVar("Result")
Item = TypeVar("Item")

STALL_SECONDS = 120.0
"""A task is reported once it has run this long, and ten times as long as others of its phase."""


@dataclass(frozen=True)
class Task(Generic[Result]):
    """A piece of work for one worker. Running it twice must be harmless.

    It holds paths and index ranges, never pixels or models.
    """

    label: str
    work: Callable[[], Result]
    size: int = 1
    """How far the progress bar moves when the task ends."""


def in_batches(items: Sequence[Item], size: int) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def check_workers(workers: int | None) -> None:
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}.")


def run_in_worker(work: Callable[[], Result]) -> Result:
    """Call `work` so that our errors can always be sent back to the main process.

    An error's cause may be any exception of a plug-in's, which pickle may fail on. It is
    therefore replaced by a note with its traceback.
    """
    try:
        return work()
    except FlaresynthError as error:
        if error.__cause__:
            error.add_note("".join(traceback.format_exception(error.__cause__)))
        error.__cause__ = error.__context__ = None
        raise


class Phase:
    """The tasks of one progress bar. It collects their results and reports those that stall."""

    def __init__(self, tasks: dict[str, Task[Any]], bar: Any, progress: Progress) -> None:
        self.tasks, self._bar, self._progress = tasks, bar, progress
        self.results: dict[str, Any] = {}
        self._start_times: dict[str, float] = {}
        self._reported_after: dict[str, float] = {}
        self._durations: list[float] = []

    def pending(self) -> dict[str, Task[Any]]:
        return {key: task for key, task in self.tasks.items() if key not in self.results}

    def start(self, key: str) -> None:
        if key in self.tasks and key not in self.results:
            self._start_times.setdefault(key, time.monotonic())

    def finish(self, key: str, result: Any) -> None:
        self.results[key] = result
        if key in self._start_times:
            self._durations.append(time.monotonic() - self._start_times.pop(key))
        self._bar.update(self.tasks[key].size)

    @contextmanager
    def reporting_stalls(self) -> Iterator[None]:
        done = threading.Event()

        def check_repeatedly() -> None:
            while not done.wait(min(1, STALL_SECONDS / 4)):
                self._report_stalls()

        thread = threading.Thread(target=check_repeatedly, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _report_stalls(self) -> None:
        usual = statistics.median(self._durations[-100:] or [0])
        for key, started in self._start_times.copy().items():
            elapsed = time.monotonic() - started
            if elapsed > max(STALL_SECONDS, 10 * usual, 2 * self._reported_after.get(key, 0)):
                self._reported_after[key] = elapsed
                self._progress.warn(
                    f"Still waiting for {self.tasks[key].label}, after {elapsed:.0f} s. If it has "
                    "stalled, stop the command and run it again."
                )


class Runner(ABC):
    """Runs each phase's tasks as a Dask graph."""

    cores = 1
    """How many of this machine's cores the tasks may use together."""

    def __init__(self, device: Device, progress: Progress) -> None:
        check_device(device)
        self.device, self.progress = device, progress

    def run(
        self, title: str, unit: str, tasks: Sequence[Task[Result]], *, depth: bool = False
    ) -> list[Result]:
        """Return the tasks' results, in order. With `depth`, they run on the depth workers."""
        if not tasks:
            return []
        keyed = {self._key(title, number): task for number, task in enumerate(tasks)}
        with self.progress.bar(title, sum(task.size for task in tasks), unit) as bar:
            phase = Phase(keyed, bar, self.progress)
            with phase.reporting_stalls():
                self._compute(phase, depth)
        return [phase.results[key] for key in keyed]

    def map(
        self,
        title: str,
        unit: str,
        work: Callable[[Sequence[Item]], list[Result]],
        items: Sequence[Item],
        batch_size: int,
        name: Callable[[Item], object],
    ) -> list[Result]:
        """Run `work` on batches of the items, and return its result for each item, in order."""
        tasks = [
            Task(f"{name(batch[0])} and the {unit} after it", partial(work, batch), len(batch))
            for batch in in_batches(items, batch_size)
        ]
        return [result for results in self.run(title, unit, tasks) for result in results]

    def start_workers(self, tasks: int, warm_up: Callable[[], None]) -> None:  # noqa: B027
        """Start the workers that this many tasks will need, and call `warm_up` in each.

        It does not wait for them. A cluster's workers are running already.
        """

    @contextmanager
    def expecting_depth(self) -> Iterator[None]:
        """Say that tasks inside this block read new inputs, whose depth will probably be needed.

        If there are such tasks, a local depth worker imports its libraries meanwhile.
        """
        yield

    def start_depth_worker(self, start_up: Callable[[], None]) -> bool:
        """Call `start_up` in the first depth worker, without waiting, while other tasks run.

        Return False if that is not possible: on a cluster, or with too few cores or too little
        memory.
        """
        return False

    def _key(self, title: str, number: int) -> str:
        return f"{title.lower().replace(' ', '_')}-{number:09d}"

    @abstractmethod
    def _compute(self, phase: Phase, depth: bool) -> None: ...

    @abstractmethod
    def choose_depth_workers(self) -> list[DepthWorker]:
        """Choose the processes and devices that will run the next phase of depth tasks."""

    @abstractmethod
    def require_visible(self, probes: dict[str, Callable[[], object]]) -> None:
        """Raise unless every worker can call every probe. A key names what its probe reads."""

    @abstractmethod
    def require_shared(self, folders: dict[str, Folder]) -> None:
        """Raise unless every worker reads and writes these same folders, and not local copies."""

    @abstractmethod
    def close(self) -> None: ...
