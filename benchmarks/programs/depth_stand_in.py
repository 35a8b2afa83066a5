"""Runs `prepare` as on a GPU, with a network that sleeps in place of computing."""

import json
import threading
import time
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import flaresynth
from flaresynth.execution.depth_worker import estimate_depth
from flaresynth.execution.devices import Gpus

_SIDE = 384
_setting_up = threading.Lock()
_passes: list[tuple[float, float, int]] = []
"""In the worker, the start, the end and the batch size of each forward pass."""


def save_tiny_model(folder):
    """Save a very narrow DPT that has DPT-large's preprocessing."""
    import transformers

    size = {"height": _SIDE, "width": _SIDE}
    transformers.DPTImageProcessor(size=size, resample=2).save_pretrained(folder)
    config = transformers.DPTConfig(
        hidden_size=8,
        num_hidden_layers=4,
        num_attention_heads=1,
        intermediate_size=8,
        backbone_out_indices=[0, 1, 2, 3],
        neck_hidden_sizes=[4] * 4,
        fusion_hidden_size=4,
    )
    transformers.DPTForDepthEstimation(config).save_pretrained(folder)


def prepare(seconds, **recipe):
    # A worker treats any device but "cpu" as a GPU.
    gpus = Gpus({"an id": "stand-in"}, [])
    with TemporaryDirectory() as folder:
        log = Path(folder, "log")
        with (
            patch("flaresynth.execution.local.find_gpus", lambda _: gpus),
            patch("flaresynth.pipeline.prepare.estimate_depth", partial(_task, seconds, log)),
        ):
            flaresynth.prepare(**recipe)
        tasks = [json.loads(line) for line in log.read_text().splitlines()]
    passes = sorted(max((task["passes"] for task in tasks), key=len))
    photos, began = sum(size for *_, size in passes), passes[0][0]
    busy = sum(end - start for start, end, _ in passes)
    first, last = min(task["began"] for task in tasks), max(task["ended"] for task in tasks)
    return {
        "seconds": (last[0] - first[0]) / photos,
        "cpu_seconds": (last[1] - first[1]) / photos,
        "feeding": sum(task["feeding"] for task in tasks) / photos,
        "idle": 1 - busy / (passes[-1][1] - began),
    }


def _task(seconds, log, assets, photos):
    """Run a depth task in the worker, and log its time. This thread is the one that feeds."""
    with _setting_up:
        _replace_network(seconds)
        estimate_depth(assets, [])  # This loads the model.
    began, thread_time = _clocks(), time.thread_time()
    estimate_depth(assets, photos)
    times = {"began": began, "ended": _clocks(), "feeding": time.thread_time() - thread_time}
    with log.open("a") as file:
        print(json.dumps(times | {"passes": _passes}), file=file)


def _clocks():
    return time.perf_counter(), time.process_time()


@cache
def _replace_network(seconds):
    import torch
    import transformers
    from transformers.modeling_outputs import DepthEstimatorOutput

    from flaresynth.depth.estimating import on_gpu

    coarse = torch.rand(1, 1, 12, 12)
    depth = torch.nn.functional.interpolate(coarse, (_SIDE, _SIDE), mode="bicubic")[0].half()

    def forward(_, pixel_values):
        began, size = time.perf_counter(), len(pixel_values)
        time.sleep(seconds * size)
        _passes.append((began, time.perf_counter(), size))
        return DepthEstimatorOutput(predicted_depth=depth.expand(size, -1, -1))

    patch.object(transformers.DPTForDepthEstimation, "forward", forward).start()
    estimator = on_gpu.GpuEstimator
    patch.object(on_gpu, "GpuEstimator", lambda model, _: estimator(model, "cpu")).start()
