"""Times a training step of each Uformer: forward, the same loss, backward, Adam and EMA."""

import copy
from pathlib import Path

import torch
from torch.optim.swa_utils import get_ema_multi_avg_fn
from torchvision.ops import StochasticDepth

from benchmarks.programs.peers import load, stand_in
from benchmarks.programs.timing import timed
from flaresynth import load_config
from flaresynth.training.loop.machine import start_accelerator
from flaresynth.training.loop.trainer import Trainer
from flaresynth.training.losses.total import TotalLoss
from flaresynth.training.networks import build_network

_CONFIG = load_config("uformer", overrides={"loss.perceptual": 0})  # VGG would need a download
_LOSS = TotalLoss(_CONFIG.loss, layers_add_up=True)
_FIRST_STEPS = 3


def ours(device, **options):
    accelerator = start_accelerator(_CONFIG, device, [], Path())
    trainer = Trainer(_CONFIG, build_network(_CONFIG.network), _LOSS, accelerator)
    mode = str(trainer.precision).removeprefix("torch.") + ", compiled" * trainer.compiled
    return _time(trainer.step, torch.channels_last, device, **options) | {"mode": mode}


def peer(checkout, device, **options):
    stand_in(
        "timm.models.layers",
        DropPath=lambda rate: StochasticDepth(rate, "row"),
        to_2tuple=lambda side: (side, side),
        trunc_normal_=torch.nn.init.trunc_normal_,
    )
    module = load(checkout, "basicsr/archs/uformer_arch.py")
    network = module.Uformer(img_size=options["side"], img_ch=3, output_ch=6).to(device)
    weights, average = list(network.parameters()), list(copy.deepcopy(network).parameters())
    adam = torch.optim.Adam(weights, _CONFIG.optimizer.rate, _CONFIG.optimizer.betas)

    def step(batch):
        adam.zero_grad()
        _LOSS(network(batch["input"]), batch)["total"].backward()
        adam.step()
        get_ema_multi_avg_fn(_CONFIG.ema)(average, weights, None)

    return _time(step, torch.contiguous_format, device, **options)


def _time(step, layout, device, batch, side, steps):
    """Time `step` on random batches, in the memory layout that its own data loader gives."""
    on_gpu = device == "cuda"
    torch.backends.cudnn.benchmark = True  # as both training commands set it
    data = {
        name: torch.rand(batch, 3, side, side).to(device, memory_format=layout)
        for name in ("input", "target", "flare")
    }

    def take(count):
        for _ in range(count):
            step(data)
        if on_gpu:
            torch.cuda.synchronize()

    first = timed(take, [_FIRST_STEPS])
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()  # cuDNN's search uses all free memory
    seconds = timed(take, [steps]) / steps
    gpu_mb = torch.cuda.max_memory_allocated() / 1e6 if on_gpu else None
    return {"first": first, "seconds": seconds, "gpu_mb": gpu_mb}
