import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from depth_tools import estimate, on_cpu
from waits import recording_waits
from world import photo

from flaresynth.depth.estimating.model import DepthModel, Request
from flaresynth.depth.estimating.on_gpu import GpuEstimator


def load(folder):
    return DepthModel(str(folder), None)


def test_a_photos_depth_is_close_to_float32_and_the_same_in_any_batch(tiny_model, device):
    photos = [photo(n, 1 + 9 * n, 70) for n in range(19)]
    estimator = GpuEstimator(load(tiny_model), device)
    together, [alone] = estimate(estimator, photos, threads=2), estimate(estimator, photos[5:6])
    assert np.array_equal(alone, together[5])
    for found, exact in zip(together, estimate(on_cpu(tiny_model), photos), strict=True):
        assert np.abs(found - exact).max() < 0.02 * np.ptp(exact)


def test_float16_that_overflows_is_run_again_in_float32(tiny_model, device, tmp_path):
    network = load(tiny_model).network
    network.head.head[4].weight.data *= 1e9
    network.save_pretrained(folder := shutil.copytree(tiny_model, tmp_path / "model"))
    [exact] = estimate(on_cpu(folder), [photo(0)])
    [found] = estimate(GpuEstimator(load(folder), device), [photo(0)])
    assert exact.max() > 65504 and np.abs(found - exact).max() < 5e-3 * exact.max()


def test_the_feeding_thread_never_waits_for_the_device(tiny_model, device):
    estimator, photos = GpuEstimator(load(tiny_model), device), [photo(0)]
    [batch] = estimator._prepare([Request(photos[0].copy, print)])
    estimate(estimator, photos)  # The first batch chooses kernels and allocates memory.
    with recording_waits(device) as waits:
        wait = estimator._launch(estimator._model.network, batch.pixels)
    assert not waits and wait().predicted_depth.isfinite().all()


def test_a_second_task_feeds_the_device_while_the_first_still_keeps_its_maps(tiny_model, device):
    estimator, is_second_done = GpuEstimator(load(tiny_model), device), threading.Event()
    is_first_keeping, waits = threading.Event(), []

    def keep_slowly(_):
        is_first_keeping.set()
        waits.append(is_second_done.wait(20))

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(estimator.estimate, [Request(lambda: photo(0), keep_slowly)], 1)
        assert is_first_keeping.wait(60)
        estimator.estimate([Request(lambda: photo(1), lambda _: is_second_done.set())], 1)
        first.result()
    assert waits == [True]


@pytest.mark.parametrize("step", ["load", "keep"])
def test_an_error_on_a_worker_thread_is_raised_and_frees_the_device(tiny_model, device, step):
    def fail(*_):
        raise OSError("no such file")

    estimator = GpuEstimator(load(tiny_model), device)
    with pytest.raises(OSError, match="no such file"):
        estimator.estimate([Request(lambda: photo(0), print)._replace(**{step: fail})], 1)
    assert np.isfinite(estimate(estimator, [photo(0)])[0]).all()
