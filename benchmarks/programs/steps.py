"""Times a training step: forward, loss, backward, optimiser and EMA. Both Uformers share a loss."""

import copy
from pathlib import Path

import torch
from torch.optim.swa_utils import get_ema_multi_avg_fn
from torchvision.ops import StochasticDepth

from benchmarks.programs.peers import load, stand_in
from benchmarks.programs.timing import timed
from flaresynth import load_config
from flaresynth.execution.devices import choose_device
from flaresynth.training.loop.machine import start_accelerator
from flaresynth.training.loop.trainer import Trainer
from flaresynth.training.losses.total import TotalLoss
from flaresynth.training.networks import build_network

_CONFIG = load_config("uformer", overrides={"loss.perceptual": 0})  # VGG would need a download
_LOSS = TotalLoss(_CONFIG.loss, layers_add_up=True)
_FIRST_STEPS = 3


def ours(device, **options):
    trainer, mode = _trainer(_CONFIG, _LOSS, device)
    return _time(trainer.step, torch.channels_last, device, **options) | {"mode": mode}


def lite(steps):
    config, device = load_config("lite"), choose_device("auto")
    trainer, mode = _trainer(config, TotalLoss(config.loss), device)
    shape = torch.channels_last, device, config.batch_size, config.size
    found = _time(trainer.step, *shape, steps)
    data = _random_batch(*shape)
    with torch.profiler.profile() as profiler:
        trainer.step(data)
    waits = sum(_is_wait(event, device) for event in profiler.events())
    return found | {"mode": mode, "device": device, "waits": waits}


def _is_wait(event, device):
    """Tell whether a profiler's event waits for the device, or would if that were a GPU."""
    if device == "cuda":
        return event.name == "cudaStreamSynchronize"
    if event.name not in ("aten::_local_scalar_dense", "aten::nonzero"):
        return False
    # Fused Adam's CPU kernel reads its step count in this way, and its GPU kernel does not.
    while event and event.name != "aten::_fused_adam_":
        event = event.cpu_parent
    return event is None


def _trainer(config, loss, device):
    accelerator = start_accelerator(config, device, [], Path())
    trainer = Trainer(config, build_network(config.network), loss, accelerator)
    return trainer, str(trainer.precision).removeprefix("torch.") + ", compiled" * trainer.compiled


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


def _random_batch(layout, device, batch, side):
    return {
        name: torch.rand(batch, 3, side, side).to(device, memory_format=layout)
        for name in ("input", "target", "flare")
    }


def _time(step, layout, device, batch, side, steps):
    """Time `step` on random batches, in the memory layout that its own data loader gives."""
    on_gpu = device == "cuda"
    torch.backends.cudnn.benchmark = True  # as both training commands set it
    data = _random_batch(layout, device, batch, side)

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
