import functools
import os
import time
from contextlib import closing

import psutil
import pytest

from flaresynth.execution import depth_worker, local
from flaresynth.execution.devices import Gpus
from flaresynth.execution.local import LocalRunner
from flaresynth.execution.runner import Task
from flaresynth.progress import Progress


def test_every_gpu_gets_a_worker(monkeypatch):
    def gpu():
        import time

        time.sleep(0.3)
        return os.getpid(), depth_worker._current.worker.device

    monkeypatch.setattr(local, "find_gpus", lambda _: Gpus({"A": "cuda:0", "B": "cuda:1"}, []))
    with closing(LocalRunner(2, "auto", Progress(False))) as runner:
        runner.choose_depth_workers()
        used = set(runner.run("Depth", "photos", [Task("a task", gpu)] * 6, depth=True))
    assert sorted(device for _, device in used) == ["cuda:0", "cuda:1"]


@pytest.mark.parametrize(("gigabytes", "threads"), [(1, 1), (8, 6), (500, 64)])
def test_depth_on_the_cpu_fits_the_jobs_memory(monkeypatch, gigabytes, threads):
    monkeypatch.setattr(local, "usable_memory", lambda: gigabytes * 10**9)
    monkeypatch.setattr(local._Process, "call", lambda *_: Gpus({}, []))
    assert LocalRunner(64, "cpu", Progress(False)).choose_depth_workers() == [("cpu", threads)]


def test_by_default_workers_fit_the_jobs_memory(monkeypatch, capsys):
    monkeypatch.setattr(local, "usable_cores", lambda: 16)
    monkeypatch.setattr(local, "usable_memory", lambda: 2 * 10**9)
    LocalRunner(None, "cpu", Progress())
    assert capsys.readouterr().err == "Using 4 workers instead of 16, because of the free memory.\n"
    LocalRunner(16, "cpu", Progress())
    assert not capsys.readouterr().err


def test_workers_that_were_started_early_do_the_tasks(tmp_path):
    def warm_up():
        (tmp_path / str(os.getpid())).touch()

    with closing(LocalRunner(3, "cpu", Progress(False))) as runner:
        runner.start_workers(2, warm_up)
        deadline = time.monotonic() + 60
        while len(list(tmp_path.iterdir())) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        used = runner.run("Work", "tasks", [Task("a task", os.getpid)] * 2)
    started = {int(path.name) for path in tmp_path.iterdir()}
    assert len(started) == 2 and set(used) <= started


def test_a_run_that_ends_while_its_workers_start_leaves_none(capfd):
    with closing(LocalRunner(2, "cpu", Progress(False))) as runner:
        runner.start_workers(2, functools.partial(time.sleep, 600))
        time.sleep(0.3)
    children = psutil.Process().children()
    assert not [child for child in children if "LokyProcess" in " ".join(child.cmdline())]
    assert capfd.readouterr().err == ""
