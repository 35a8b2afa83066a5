"""Train a small network of your own on flaresynth's samples, with nothing but torch.

python examples/plain_torch.py night --backgrounds my-photos --steps 200
python examples/plain_torch.py datasets/demo-<id>.zarr
"""

import argparse
import itertools
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader

import flaresynth

BATCH = 4


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small network with plain torch.")
    parser.add_argument("data", help="a stored dataset, or a recipe")
    parser.add_argument("--backgrounds", help="for a recipe: the folder of photos")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()

    if Path(arguments.data).is_dir():
        samples = flaresynth.open_dataset(arguments.data)
    else:  # rendered on demand, and enough that none comes twice
        length = BATCH * arguments.steps
        samples = flaresynth.stream(
            arguments.data, length=length, backgrounds=arguments.backgrounds
        )
    loader = DataLoader(samples, BATCH, shuffle=True, num_workers=arguments.workers)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network = nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 16, 3, padding=4, dilation=4),
        nn.ReLU(),
        nn.Conv2d(16, 3, 3, padding=1),
    ).to(device)
    optimizer = torch.optim.Adam(network.parameters(), 2e-3)

    for step, batch in enumerate(itertools.islice(batches, arguments.steps), 1):
        flared, clean = batch["input"].to(device), batch["target"].to(device)
        loss = nn.functional.l1_loss(flared - network(flared), clean)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step} loss {loss.item():.4f}")


if __name__ == "__main__":  # on macOS and Windows, the loader's workers import this file
    main()
