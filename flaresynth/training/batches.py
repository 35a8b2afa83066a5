"""Batches as a pure function of the step, so that a run resumes at its exact place in the data."""

from collections.abc import Iterator

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from flaresynth.errors import FlaresynthError
from flaresynth.recipe.models import Backgrounds
from flaresynth.synthesis.framing import Framing, picture_of
from flaresynth.synthesis.interface import PICTURES, Sample
from flaresynth.synthesis.randomness import Draws, shuffled
from flaresynth.training.config import TrainConfig
from flaresynth.training.data import TrainingData

Batch = dict[str, Tensor]

_KEPT_BYTES = 256 * 10**6


class Batches(Dataset[Batch | FlaresynthError]):
    """Item n is this process's share of step n's samples: uint8, N×H×W×3."""

    def __init__(self, data: TrainingData, config: TrainConfig, rank: int, processes: int) -> None:
        self._data, self._config = data, config
        share = config.batch_size // processes
        self._slots = range(rank * share, (rank + 1) * share)
        flip = 0.5 if config.flip and not data.fresh else 0.0
        self._framing = Backgrounds(flip_x=flip, flip_y=flip)
        self._kept: dict[int, Sample] = {}
        self._room = 0 if data.fresh else _KEPT_BYTES

    def __getitem__(self, step: int) -> Batch | FlaresynthError:
        try:
            samples = [self._sample(step * self._config.batch_size + slot) for slot in self._slots]
        except FlaresynthError as error:
            return error  # if raised, the DataLoader would bury its message in a traceback
        return {name: torch.from_numpy(np.stack([s[name] for s in samples])) for name in samples[0]}

    def _sample(self, position: int) -> Sample:
        seed, size, count = self._config.seed, self._config.size, len(self._data.train)
        index = position if self._data.fresh else shuffled(position, count, seed, "order")
        sample = self._scaled(index)
        shape = sample["input"].shape[1], sample["input"].shape[0]
        framing = Framing.draw(Draws(seed, position, "crop"), shape, (size, size), self._framing)
        return {
            **{name: picture_of(framing.view(sample[name])) for name in PICTURES if name in sample},
            **({"gamma": sample["gamma"]} if "gamma" in sample else {}),
            "index": np.array(index),
        }

    def _scaled(self, index: int) -> Sample:
        """A few large pairs would otherwise be decoded and shrunk thousands of times."""
        if index in self._kept:
            return self._kept[index]
        sample = self._data.train.arrays(index)
        sample = {name: sample[name] for name in (*PICTURES, "gamma") if name in sample}
        height, width = sample["input"].shape[:2]
        scale = (self._config.short_side or min(height, width)) / min(height, width)
        if scale != 1:
            size = round(width * scale), round(height * scale)
            method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
            for name in sample.keys() & PICTURES:
                sample[name] = cv2.resize(sample[name], size, interpolation=method)
        self._room -= sum(values.nbytes for values in sample.values())
        if self._room >= 0:
            self._kept[index] = sample
        return sample


def _one_thread(_: int) -> None:
    cv2.setNumThreads(0)


def load_batches(
    batches: Batches, steps: range, workers: int, device: torch.device
) -> Iterator[Batch]:
    """On the device, with images as N×3×H×W in [0, 1]."""
    loader = DataLoader(
        batches,
        batch_size=None,
        sampler=steps,
        num_workers=workers,
        pin_memory=device.type == "cuda",
        worker_init_fn=_one_thread,
    )
    for batch in loader:
        if isinstance(batch, FlaresynthError):
            raise batch
        moved = {name: values.to(device, non_blocking=True) for name, values in batch.items()}
        yield moved | {n: moved[n].permute(0, 3, 1, 2) / 255 for n in PICTURES if n in moved}
