"""Makes the inputs that need flaresynth itself."""

from pathlib import Path

from PIL import Image

import flaresynth


def pngs(dataset, out):
    data = flaresynth.open_dataset(dataset)
    for index in range(len(data)):
        arrays = data.arrays(index)
        for name in data.plan.layers:
            Path(out, name).mkdir(exist_ok=True)
            Image.fromarray(arrays[name]).save(Path(out, name, f"{index:06}.png"))


def checkpoint(out):
    """Save a checkpoint with random weights, which run as fast as trained ones."""
    from flaresynth.training.checkpoints import Provenance, save_checkpoint
    from flaresynth.training.networks import build_network

    settings = flaresynth.load_config("lite").network
    weights = build_network(settings).state_dict()
    save_checkpoint(Path(out, "model.safetensors"), weights, settings, Provenance())
