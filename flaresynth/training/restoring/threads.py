"""The threads with which `restore` reads, predicts and writes several photos at once."""

import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import torch
from PIL import ImageFile
from torch import Tensor

from flaresynth.resources import reuse_freed_memory, usable_memory
from flaresynth.sources.images import UnreadableError, opened
from flaresynth.training.networks import Restorer
from flaresynth.training.restoring.inference import has_own_maps, predict_maps

Predict = Callable[[Tensor], Tensor]
"""Takes what `network_input` returns, and returns its maps. Any thread may call it."""

GPU_BATCH_SIZE = 8
_BYTES_PER_PIXEL = 48
"""What a worker needs for a photo with 16 bits and every output."""


class MemoryBudget:
    """Makes workers wait while the photos in progress take half of the free memory."""

    def __init__(self) -> None:
        self._total = self._left = usable_memory() // 2
        self._changed = threading.Condition()

    @contextmanager
    def reserve(self, photo: bytes) -> Iterator[None]:
        """Wait until this file's picture fits. One that never would is restored alone."""
        try:
            with opened(photo) as image:
                pixel_count = image.width * image.height
        except UnreadableError:  # it may be a float TIFF, which has several bytes per pixel
            pixel_count = len(photo)
        needed = min(pixel_count * _BYTES_PER_PIXEL, self._total)
        with self._changed:
            self._changed.wait_for(lambda: needed <= self._left)
            self._left -= needed
        try:
            yield
        finally:
            with self._changed:
                self._left += needed
                self._changed.notify_all()


@contextmanager
def start_threads(network: Restorer, workers: int) -> Iterator[tuple[ThreadPoolExecutor, Predict]]:
    """Start the workers, and provide the function through which they run the network.

    The number of torch's threads and the batch size never depend on `workers`, since they could
    change the last bit of a result.
    """
    reuse_freed_memory()
    on_cpu, torch_threads = next(network.parameters()).is_cpu, torch.get_num_threads()
    is_small = has_own_maps(network) and network.plugin.is_shipped()
    with ExitStack() as stack:
        # Decoding changes these two global settings and puts them back, which threads would
        # garble. So they hold the changed values for as long as the threads run.
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.callback(setattr, ImageFile, "LOAD_TRUNCATED_IMAGES", ImageFile.LOAD_TRUNCATED_IMAGES)
        ImageFile.LOAD_TRUNCATED_IMAGES = False
        stack.callback(torch.set_num_threads, torch_threads)
        pool = _start_pool(stack, workers, torch_threads=1)
        if is_small and on_cpu:
            yield pool, partial(predict_maps, network)
        else:
            # This thread is stopped first, which frees the workers that are waiting for it.
            thread = _start_pool(stack, 1, torch_threads)
            yield pool, SharedNetwork(network, thread, GPU_BATCH_SIZE if is_small else 1).predict


@dataclass(eq=False)
class _Request:
    image: Tensor
    maps: Tensor | None = None


class SharedNetwork:
    """Runs a network on one thread. Waiting images of the same size go into one batch."""

    def __init__(self, network: Restorer, thread: ThreadPoolExecutor, batch_size: int) -> None:
        self._network, self._thread, self._batch_size = network, thread, batch_size
        self._waiting: list[_Request] = []

    def predict(self, image: Tensor) -> Tensor:
        request = _Request(image)
        self._waiting.append(request)
        return self._thread.submit(self._answer, request).result()

    def _answer(self, request: _Request) -> Tensor:
        if request.maps is None:
            others = [each for each in self._waiting.copy() if each is not request]
            alike = [each for each in others if each.image.shape == request.image.shape]
            self._run_batch([request, *alike][: self._batch_size])
        assert request.maps is not None
        return request.maps

    def _run_batch(self, requests: list[_Request]) -> None:
        images = [request.image for request in requests]
        # A GPU chooses its kernels by the batch size, so a short batch is filled up.
        images += images[:1] * (self._batch_size - len(images))
        batch = predict_maps(self._network, torch.cat(images))
        for request, maps in zip(requests, torch.split(batch, 1), strict=False):
            request.maps = maps
            self._waiting.remove(request)


def _start_pool(stack: ExitStack, size: int, torch_threads: int) -> ThreadPoolExecutor:
    def set_torch_threads() -> None:
        torch.get_num_threads()  # or this thread's first operation would undo the next line
        torch.set_num_threads(torch_threads)

    pool = ThreadPoolExecutor(size, "restore", set_torch_threads)
    stack.callback(pool.shutdown, cancel_futures=True)
    return pool
