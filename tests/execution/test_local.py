import functools
import os
import time
from contextlib import closing

import psutil
import pytest

from flaresynth import InputError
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
    monkeypatch.setattr(local.Process, "call", lambda *_: Gpus({}, []))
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


def meet(folder, name):
    """Return a function that ends only once two such functions have begun."""

    def wait_for_the_other():
        (folder / name).touch()
        deadline = time.monotonic() + 60
        while len(list(folder.iterdir())) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return os.getpid()

    return wait_for_the_other


@pytest.fixture
def runner(monkeypatch):
    """A runner with two cores, enough memory, and one made-up GPU."""
    monkeypatch.setattr(local, "find_gpus", lambda _: Gpus({"A": "cuda:0"}, []))
    monkeypatch.setattr(local, "usable_memory", lambda: 10**10)
    with closing(LocalRunner(2, "auto", Progress(False))) as runner:
        yield runner


def test_a_gpus_worker_runs_two_tasks_at_once(runner, tmp_path):
    runner.choose_depth_workers()
    tasks = [Task(name, meet(tmp_path, name)) for name in "ab"]
    assert len(set(runner.run("Depth", "photos", tasks, depth=True))) == 1


def test_both_tasks_of_a_gpus_worker_survive_its_death(runner, tmp_path, capsys):
    def die_once():
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return 1

    runner.choose_depth_workers()
    tasks = [Task("slow", functools.partial(time.sleep, 0.5)), Task("fatal", die_once)]
    assert runner.run("Depth", "photos", tasks, depth=True) == [None, 1]
    assert capsys.readouterr().err.count("A worker died") == 1


def test_the_depth_worker_starts_up_while_other_tasks_run(runner, tmp_path):
    wait = meet(tmp_path, "start-up")

    def start_up():
        os.environ["STARTED"] = str(wait())

    assert runner.start_depth_worker(start_up)
    runner.run("Flares", "flares", [Task("a flare", meet(tmp_path, "flare"))])
    runner.choose_depth_workers()
    assert runner.run("Depth", "photos", [Task("a", lambda: os.getenv("STARTED"))], depth=True)[0]


def test_a_model_that_cannot_be_loaded_stops_the_other_tasks(runner):
    def fail():
        raise InputError("no such model")

    runner.start_depth_worker(fail)
    with pytest.raises(InputError, match="no such model"):
        runner.run("Flares", "flares", [Task("a", functools.partial(time.sleep, 0.05))] * 2000)


def test_depths_libraries_are_imported_only_if_there_are_inputs_to_read(runner, monkeypatch):
    started = []
    monkeypatch.setattr(runner, "start_depth_worker", started.append)
    with runner.expecting_depth():
        runner.run("Checking", "files", [])
    runner.run("Rendering", "samples", [Task("a", int)] * 2)
    assert not started
    with runner.expecting_depth():
        runner.run("Checking", "files", [Task("a", int)] * 2)
    assert started == [depth_worker.import_libraries]


def test_with_little_memory_the_depth_worker_does_not_start_early(runner, monkeypatch):
    monkeypatch.setattr(local, "usable_memory", lambda: 2 * 10**9)
    assert not runner.start_depth_worker(int)
