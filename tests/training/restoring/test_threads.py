import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from flaresynth.training.networks import NetworkSettings, build_network
from flaresynth.training.restoring import threads
from flaresynth.training.restoring.encoding import encode_png
from flaresynth.training.restoring.inference import predict_maps


def test_waiting_images_share_full_batches_and_each_gets_its_own_maps(device):
    torch.manual_seed(0)
    network = build_network(NetworkSettings(width=4)).eval().to(device)
    torch.nn.init.normal_(network.backbone.predict_maps.head.weight)
    images = [torch.rand(1, 3, 32, width) for width in (32, 40, 32, 32, 40, 32, 32)]
    unbatched, batches = [predict_maps(network, image) for image in images], []
    network.backbone.predict_maps.register_forward_pre_hook(lambda _, x: batches.append(x[0].shape))
    with ThreadPoolExecutor(1) as thread, ThreadPoolExecutor(len(images)) as workers:
        shared, all_wait = threads.SharedNetwork(network, thread, 4), threading.Event()
        thread.submit(all_wait.wait)
        pending = workers.map(shared.predict, images)
        while len(shared._waiting) < len(images):
            time.sleep(0.01)
        all_wait.set()
        together = list(pending)
        assert sorted(batches) == [(4, 3, 32, 32), (4, 3, 32, 32), (4, 3, 32, 40)]
        alone = [shared.predict(image) for image in images]
    torch.testing.assert_close(together, alone, rtol=0, atol=0)
    torch.testing.assert_close(together, unbatched, rtol=0, atol=1e-5 if device == "cpu" else 5e-3)


@pytest.mark.parametrize(("free", "most"), [(10, 1), (20_000, 2), (10**9, 4)])
def test_only_as_many_photos_as_fit_are_in_progress(monkeypatch, free, most):
    monkeypatch.setattr(threads, "usable_memory", lambda: free)
    budget, photo = threads.MemoryBudget(), encode_png(np.zeros((10, 10, 3), np.uint8))
    in_progress, counts, meeting = [], [], threading.Barrier(most, timeout=60)

    def work(number):
        with budget.reserve(photo):
            in_progress.append(number)
            meeting.wait()
            time.sleep(0.02)
            counts.append(len(in_progress))
            in_progress.remove(number)

    with ThreadPoolExecutor(4) as workers:
        list(workers.map(work, range(4)))
    assert max(counts) == most
