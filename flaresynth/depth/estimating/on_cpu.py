"""Estimates depth on a CPU, with one photo per thread."""

from collections.abc import Sequence

import torch

from flaresynth.depth.estimating.bfloat16 import adapt_to_bfloat16, cpu_has_bfloat16
from flaresynth.depth.estimating.int8 import adapt_to_int8, cpu_has_int8
from flaresynth.depth.estimating.model import DepthModel, Request, thread_pool
from flaresynth.depth.estimating.token_merging import merge_tokens_in_later_layers


class CpuEstimator:
    """Uses bfloat16 if the CPU has it. If not, `approximate` chooses int8 in place of float32."""

    def __init__(self, model: DepthModel, approximate: bool = False) -> None:
        self._model = model
        self._uses_bfloat16 = cpu_has_bfloat16() and not model.needs_float32
        if self._uses_bfloat16:
            adapt_to_bfloat16(model.network)
        elif approximate:
            merge_tokens_in_later_layers(model.network.dpt.encoder.layer)
            if cpu_has_int8():
                adapt_to_int8(model.network)

    def estimate(self, requests: Sequence[Request], threads: int) -> None:
        with thread_pool(threads) as pool:
            list(pool.map(self._estimate_one, requests))

    @torch.inference_mode()
    def _estimate_one(self, request: Request) -> None:
        item = self._model.prepare(request)
        pixels = item.pixels[None].to(memory_format=torch.channels_last)
        with torch.autocast("cpu", torch.bfloat16, enabled=self._uses_bfloat16):
            outputs = self._model.network(pixel_values=pixels)
        request.keep(self._model.to_maps(outputs, [item.photo_size])[0])
