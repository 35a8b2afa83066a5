"""Runs tasks on a Dask distributed cluster."""

import functools
import os
import pickle
import queue
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker, get_worker

from flaresynth.errors import FlaresynthError, InputError, listing
from flaresynth.execution.depth_worker import DepthWorker, call_as, release_model
from flaresynth.execution.devices import Device, Gpus, find_gpus, report_gpus
from flaresynth.execution.environment import library_versions
from flaresynth.execution.runner import Phase, Runner, run_in_worker
from flaresynth.progress import Progress
from flaresynth.sources.folder import Folder

_CPU_DEPTH_BYTES = 4 * 10**9
_DECODING_THREADS_PER_GPU = 4
_POLL_SECONDS = 1.0
_REMINDER_SECONDS = 300


def _run_task(
    pickled: bytes, depth_workers: dict[str, DepthWorker], versions: dict[str, str]
) -> Any:
    """Run a task that was sent as bytes, so that the scheduler need not import its plug-ins."""
    import cv2

    address = get_worker().address
    if library_versions() != versions:  # a worker that joined after the check
        raise InputError(f"The worker {address} runs {_differing(library_versions(), versions)}.")
    cv2.setNumThreads(1)  # Dask limits only BLAS
    try:
        work = pickle.loads(pickled)
    except Exception as error:
        raise FlaresynthError(
            f"The worker {address} cannot load its task: {type(error).__name__}: {error}. Every "
            "package that a plug-in imports must be installed on the workers too."
        ) from None
    return call_as(depth_workers.get(address), run_in_worker, work)


def _gpu_access() -> tuple[str | None, ...]:
    """Return a value that is equal for the workers of a host that see the same GPUs.

    CUDA_VISIBLE_DEVICES is not enough. Slurm and containers hide the other GPUs of a node, so
    that every job knows its own as number 0.
    """
    names = ("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES", "SLURM_JOB_ID", "SLURM_STEP_ID")
    isolation: tuple[str, ...] = ()
    with suppress(OSError):  # only Linux has these
        own = Path("/proc/self")
        isolation = (own / "cgroup").read_text("utf-8"), str((own / "ns/mnt").readlink())
    return *map(os.environ.get, names), *isolation


def _differing(theirs: dict[str, str], ours: dict[str, str]) -> str:
    changed = [name for name in ours if theirs.get(name) != ours[name]]
    return ", ".join(f"{name} {theirs.get(name)} (here {ours[name]})" for name in changed)


def _read_and_write(folder: Folder, path: str) -> None:
    folder.write(path, folder.read(path))


class ClusterRunner(Runner):
    def __init__(self, cluster: Any, device: Device, progress: Progress) -> None:
        super().__init__(device, progress)
        self._owns_client = isinstance(cluster, str)
        try:
            self._client = Client(cluster, set_as_default=False) if self._owns_client else cluster
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {cluster}: {error}") from None
        self._depth_workers: dict[str, DepthWorker] = {}

    def _key(self, title: str, number: int) -> str:
        # The key is unique, or else the scheduler would answer with an earlier run's result.
        return super()._key(title, number) + uuid.uuid4().hex[:16]

    def _workers(self) -> dict[str, Any]:
        """Describe the workers, after waiting for one. A batch queue can take hours."""
        warned_at = None
        while not (workers := self._client.scheduler_info(n_workers=-1)["workers"]):
            if warned_at is None or time.monotonic() - warned_at > _REMINDER_SECONDS:
                warned_at = time.monotonic()
                self.progress.warn("The cluster has no workers. Waiting for one.")
            time.sleep(_POLL_SECONDS)
        return dict(workers)

    def require_visible(self, probes: dict[str, Callable[[], object]]) -> None:
        # A nested function is sent as code, so it runs on a worker that lacks flaresynth too.
        def examine(pickled: bytes) -> tuple[dict[str, str], list[str]]:
            try:
                from flaresynth.execution.environment import library_versions
            except ImportError:
                return {"flaresynth": "not installed"}, []
            failures = []
            try:
                for name, probe in pickle.loads(pickled).items():
                    try:
                        probe()
                    except Exception as error:
                        failures.append(f"cannot see {name} ({error})")
            except Exception as error:
                failures.append(f"cannot run flaresynth ({error})")
            return library_versions(), failures

        answers = self._client.run(examine, pickle.dumps(probes), workers=list(self._workers()))
        problems = []
        for address, (versions, failures) in answers.items():
            if versions != library_versions():
                problems.append(f"{address} runs {_differing(versions, library_versions())}")
            problems += [f"{address} {problem}" for problem in failures]
        if problems:
            raise InputError(
                listing(
                    "Not every worker of the cluster can do this work:",
                    problems,
                    "Each needs this environment, and the same paths or URLs to the inputs, the "
                    "output and the cache (FLARESYNTH_CACHE).",
                    most=20,
                )
            )

    def require_shared(self, folders: dict[str, Folder]) -> None:
        tokens = {name: f"{f.staging}/{uuid.uuid4().hex}.partial" for name, f in folders.items()}
        try:
            for name, folder in folders.items():
                folder.write(tokens[name], b"seen")
            self.require_visible(
                {
                    f"{name} at {folder}": functools.partial(_read_and_write, folder, tokens[name])
                    for name, folder in folders.items()
                }
            )
        finally:
            for name, folder in folders.items():
                folder.remove(tokens[name])

    def choose_depth_workers(self) -> list[DepthWorker]:
        workers = self._workers()
        on_gpus = {} if self.device == "cpu" else self._choose_gpu_workers(workers)
        self._depth_workers = on_gpus or self._choose_cpu_workers(workers)
        return list(self._depth_workers.values())

    def _choose_cpu_workers(self, workers: dict[str, Any]) -> dict[str, DepthWorker]:
        memory = {address: w["memory_limit"] or float("inf") for address, w in workers.items()}
        chosen = [address for address in workers if memory[address] >= _CPU_DEPTH_BYTES]
        if not chosen:
            self.progress.warn("No worker has 4 GB for the depth model. Trying the largest.")
            chosen = [max(memory, key=memory.__getitem__)]
        # Each of a worker's threads takes a task, and they share its model.
        return dict.fromkeys(chosen, DepthWorker("cpu", 1))

    def _choose_gpu_workers(self, workers: dict[str, Any]) -> dict[str, DepthWorker]:
        """Choose one worker per GPU.

        Of the workers that see the same GPUs only one is asked, since torch takes much memory.
        """
        alike = defaultdict(list)
        for address, access in self._client.run(_gpu_access, workers=list(workers)).items():
            alike[workers[address]["host"], tuple(access)].append(address)
        asked = [
            self._client.submit(find_gpus, self.device, workers=group[:1], pure=False)
            for group in alike.values()
        ]
        found: list[Gpus] = self._client.gather(asked)
        usable = {gpu: name for each in found for gpu, name in each.usable.items()}
        problems = [problem for each in found for problem in each.problems]
        report_gpus(Gpus(usable, problems), self.device, "on any worker", self.progress)
        groups = zip(alike.items(), found, strict=True)
        return assign_gpus([(host, group, gpus.usable) for ((host, _), group), gpus in groups])

    def _compute(self, phase: Phase, depth: bool) -> None:
        while phase.pending():
            self._compute_pending(phase, depth)
            if phase.pending():
                self.progress.warn("The depth workers have left the cluster. Choosing others.")
                self.choose_depth_workers()
        if depth:
            self._client.run(release_model, on_error="ignore")

    def _compute_pending(self, phase: Phase, depth: bool) -> None:
        """Run the pending tasks. Return early if they need depth workers and all have left."""
        on_gpu = {a for a, worker in self._depth_workers.items() if worker.device != "cpu"}
        chosen = (
            list(self._depth_workers) if depth else [a for a in self._workers() if a not in on_gpu]
        )
        tasks = phase.pending()
        run = functools.partial(
            _run_task, depth_workers=self._depth_workers, versions=library_versions()
        )
        is_placed = chosen and (depth or on_gpu)
        placement: Any = {"workers": chosen, "allow_other_workers": not depth} if is_placed else {}
        works = [cloudpickle.dumps(task.work) for task in tasks.values()]
        futures = self._client.map(run, works, key=list(tasks), **placement)
        ended = queue.SimpleQueue[Future[Any]]()
        for future in futures:
            future.add_done_callback(ended.put)
        checked_at = time.monotonic()
        try:
            while len(phase.results) < len(phase.tasks):
                try:
                    future = ended.get(timeout=_POLL_SECONDS)
                    phase.finish(str(future.key), self._result(future, phase))
                except queue.Empty:
                    if depth and not self._workers().keys() & self._depth_workers.keys():
                        return
                if time.monotonic() - checked_at > _POLL_SECONDS:
                    checked_at = time.monotonic()
                    # The scheduler is asked, since a frozen worker would not answer. It also
                    # lists tasks that are still waiting, so only the first ones are taken.
                    workers = self._workers()
                    for address, keys in self._client.processing().items():
                        threads = workers.get(address, {}).get("nthreads", 1)
                        for key in sorted(keys & tasks.keys())[:threads]:
                            phase.start(key)
        finally:
            if self._client.status == "running":
                self._client.cancel(futures)

    def _result(self, future: Future[Any], phase: Phase) -> Any:
        try:
            return future.result()
        except KilledWorker:
            raise FlaresynthError(
                f"Several workers died on {phase.tasks[str(future.key)].label}. If memory ran out, "
                "raise their limit and run the command again."
            ) from None

    def close(self) -> None:
        if self._owns_client:
            self._client.close()


def assign_gpus(groups: list[tuple[str, list[str], dict[str, str]]]) -> dict[str, DepthWorker]:
    """Give each GPU to one worker, and return those workers by address.

    Each group is a host, some of its workers' addresses, and the GPUs that those see.
    """
    assigned, taken = {}, set()
    for host, addresses, gpus in groups:
        free = [gpu for gpu in gpus if (host, gpu) not in taken]
        for address, gpu in zip(addresses, free, strict=False):
            assigned[address] = DepthWorker(gpus[gpu], _DECODING_THREADS_PER_GPU)
            taken.add((host, gpu))
    return assigned
