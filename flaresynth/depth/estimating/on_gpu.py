"""Estimates depth on a GPU, in batches of float16.

The thread that feeds the GPU only starts copies and kernels, and never waits for their results.
One pool of threads decodes the photos and stacks them, and another waits for the maps and keeps
them.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch

from flaresynth.depth.estimating.model import DepthModel, Input, RawMap, Request, thread_pool
from flaresynth.depth.gpu_memory import naming_full_gpu

_BATCH_SIZE = 16
_PIXELS_PER_BATCH = _BATCH_SIZE * 384 * 384
_FULL_GPU_REMEDY = "Free its memory, or pass --device cpu. Finished depth maps are kept."


class _Batch(NamedTuple):
    requests: list[Request]
    pixels: torch.Tensor
    """N×3×H×W. The last photo is repeated to fill the batch."""
    photo_sizes: list[tuple[int, int]]


class GpuEstimator:
    def __init__(self, model: DepthModel, device: str) -> None:
        self._model, self._device = model, torch.device(device)
        self._is_cuda = self._device.type == "cuda"
        # Weights in float16 are a quarter faster than autocast, which converts at every layer.
        self._dtype = torch.float32 if model.needs_float32 else torch.float16
        self._feeding = threading.Lock()
        with naming_full_gpu(_FULL_GPU_REMEDY):
            model.network.to(self._device, self._dtype)

    def estimate(self, requests: Sequence[Request], threads: int) -> None:
        """Estimate and keep each photo's map. Batches are fullest if like shapes are neighbours.

        Two calls may run at once. The second prepares its photos while the first feeds the GPU,
        and feeds it while the first keeps its last maps.
        """
        groups = [requests[at : at + _BATCH_SIZE] for at in range(0, len(requests), _BATCH_SIZE)]
        with thread_pool(threads) as preparing, thread_pool(threads) as keeping:
            batches, kept = chain.from_iterable(preparing.map(self._prepare, groups)), []
            with self._feeding:
                for batch in batches:
                    result = self._launch(self._model.network, batch.pixels)
                    kept.append(keeping.submit(self._keep, batch, result))
            for each in kept:
                each.result()

    def _prepare(self, requests: Sequence[Request]) -> list[_Batch]:
        by_shape = defaultdict[torch.Size, list[Input]](list)
        for item in map(self._model.prepare, requests):
            by_shape[item.pixels.shape].append(item)
        batches = []
        for (_, height, width), items in by_shape.items():
            size = _batch_size(height * width) if self._model.can_batch else 1
            batches += [
                self._stack(items[at : at + size], size) for at in range(0, len(items), size)
            ]
        return batches

    def _stack(self, items: list[Input], size: int) -> _Batch:
        padded = items + items[-1:] * (size - len(items))
        # A copy to the GPU blocks unless its source is pinned.
        shape = (size, *items[0].pixels.shape)
        pixels = torch.empty(shape, dtype=self._dtype, pin_memory=self._is_cuda)
        for row, item in zip(pixels, padded, strict=True):
            row.copy_(item.pixels)
        return _Batch(
            [each.request for each in items], pixels, [each.photo_size for each in padded]
        )

    @torch.inference_mode()
    def _launch(self, network: Any, pixels: torch.Tensor) -> Callable[[], Any]:
        """Start the network, and return a function that waits for its outputs on the CPU."""
        with naming_full_gpu(_FULL_GPU_REMEDY):
            outputs = network(pixel_values=pixels.to(self._device, non_blocking=self._is_cuda))
            copies = {k: each.to("cpu", non_blocking=self._is_cuda) for k, each in outputs.items()}
        copied = None
        if self._is_cuda:
            copied = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]
            copied.record(torch.cuda.current_stream(self._device))
        output_type = type(outputs)

        def wait() -> Any:
            if copied is not None:
                copied.synchronize()
            return output_type(**copies)

        return wait

    @torch.inference_mode()
    def _keep(self, batch: _Batch, wait: Callable[[], Any]) -> None:
        """Keep a batch's maps. Those that overflowed in float16 are estimated again in float32."""
        maps, exact = self._model.to_maps(wait(), batch.photo_sizes), list[RawMap]()
        for row, request in enumerate(batch.requests):
            if self._dtype == torch.float16 and not np.isfinite(maps[row]).all():
                exact = exact or self._estimate_in_float32(batch)
                maps[row] = exact[row]
            request.keep(maps[row])

    def _estimate_in_float32(self, batch: _Batch) -> list[RawMap]:
        with self._feeding:
            wait = self._launch(self._float32_network, batch.pixels.float())
        return self._model.to_maps(wait(), batch.photo_sizes)

    @cached_property
    def _float32_network(self) -> Any:
        with naming_full_gpu(_FULL_GPU_REMEDY):
            return DepthModel(self._model.name, self._model.revision).network.to(self._device)


def _batch_size(pixels_per_photo: int) -> int:
    """Return a divisor of `_BATCH_SIZE`, so that a group of like photos needs no padding."""
    size = _BATCH_SIZE
    while size > 1 and size * pixels_per_photo > _PIXELS_PER_BATCH:
        size //= 2
    return size
