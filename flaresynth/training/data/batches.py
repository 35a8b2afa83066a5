"""Batches as a pure function of the step, so that a run resumes at its exact place in the data."""

from collections.abc import Iterator

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from flaresynth.errors import FlaresynthError
from flaresynth.recipe.backgrounds import Backgrounds
from flaresynth.synthesis.framing import Framing, picture_of
from flaresynth.synthesis.interface import PICTURES, Sample
from flaresynth.synthesis.randomness import Draws, shuffled
from flaresynth.training.config.settings import TrainConfig
from flaresynth.training.data.datasets import Examples, TrainingData
from flaresynth.training.data.user_dataset import UserDataset

Batch = dict[str, Tensor]

_KEPT_BYTES = 256 * 10**6


class _Crops:
    """An endless sequence of square crops, with flips and turns, from one set of examples."""

    def __init__(self, examples: Examples, config: TrainConfig, fresh: bool, *key: str) -> None:
        self._examples, self._config, self._fresh = examples, config, fresh
        self._key: tuple[int | str, ...] = (config.seed, *key)
        flip = 0.5 if config.flip and not fresh else 0.0
        self._framing = Backgrounds(flip_x=flip, flip_y=flip)
        self._kept: dict[int, Sample] = {}
        # A user's dataset may transform a sample differently each time, so it is never kept.
        self._room = 0 if fresh or isinstance(examples, UserDataset) else _KEPT_BYTES

    def __getitem__(self, position: int) -> Sample:
        size, count = self._config.size, len(self._examples)
        index = position if self._fresh else shuffled(position, count, *self._key, "order")
        sample = self._scaled(index, position)
        shape = sample["input"].shape[1], sample["input"].shape[0]
        draws = Draws(*self._key, position, "crop")
        framing = Framing.draw(draws, shape, (size, size), self._framing)
        turns = draws.integer(0, 3) if self._config.turn else 0
        pictures = {n: picture_of(framing.view(sample[n])) for n in PICTURES if n in sample}
        return {
            **{name: np.rot90(picture, turns) for name, picture in pictures.items()},
            **({"gamma": sample["gamma"]} if "gamma" in sample else {}),
            "index": np.array(index),
        }

    def _scaled(self, index: int, position: int) -> Sample:
        """Read and scale a sample. Some are kept, so that a few large pairs are decoded once."""
        if index in self._kept:
            return self._kept[index]
        if isinstance(self._examples, UserDataset):
            sample = self._examples.arrays(index, Draws(*self._key, position, "dataset").bits())
        else:
            sample = self._examples.arrays(index)
        sample = {name: sample[name] for name in (*PICTURES, "gamma") if name in sample}
        height, width = sample["input"].shape[:2]
        scale = self._config.scaled_side(min(height, width)) / min(height, width)
        if scale != 1:
            size = round(width * scale), round(height * scale)
            method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
            for name in sample.keys() & PICTURES:
                sample[name] = cv2.resize(sample[name], size, interpolation=method)
        self._room -= sum(values.nbytes for values in sample.values())
        if self._room >= 0:
            self._kept[index] = sample
        return sample


class Batches(Dataset[Batch | FlaresynthError]):
    """Item n is this process's share of step n's samples: uint8, N×H×W×3.

    The fraction `real_share` of the samples, evenly spread, comes from `real`. Those have no
    flare layer, so the flare layer of the others is then dropped.
    """

    def __init__(
        self,
        data: TrainingData,
        config: TrainConfig,
        rank: int,
        processes: int,
        real: Examples | None = None,
        real_share: float = 1,
    ) -> None:
        self._batch_size, share = config.batch_size, config.batch_size // processes
        self._slots = range(rank * share, (rank + 1) * share)
        self._paired = _Crops(data.train, config, data.fresh)
        self._real = _Crops(real, config, False, "real") if real else None
        self._real_share = real_share

    def __getitem__(self, step: int) -> Batch | FlaresynthError:
        try:
            samples = [self._sample(step * self._batch_size + slot) for slot in self._slots]
        except FlaresynthError as error:
            return error  # if raised, the DataLoader would bury its message in a traceback
        stacks = {name: np.stack([s[name] for s in samples]) for name in samples[0]}
        return {n: torch.from_numpy(np.ascontiguousarray(stack)) for n, stack in stacks.items()}

    def _sample(self, position: int) -> Sample:
        if self._real is None:
            return self._paired[position]
        before, after = (int(count * self._real_share) for count in (position, position + 1))
        sample = self._real[before] if after > before else self._paired[position]
        return {name: values for name, values in sample.items() if name not in ("flare", "gamma")}


def _use_one_thread(_: int) -> None:
    cv2.setNumThreads(0)


def load_batches(
    batches: Batches, steps: range, workers: int, device: torch.device
) -> Iterator[Batch]:
    """Yield the steps' batches on the device, with images as N×3×H×W in [0, 1]."""
    loader = DataLoader(
        batches,
        batch_size=None,
        sampler=steps,
        num_workers=workers,
        pin_memory=device.type == "cuda",
        worker_init_fn=_use_one_thread,
    )
    for batch in loader:
        if isinstance(batch, FlaresynthError):
            raise batch
        moved = {name: values.to(device, non_blocking=True) for name, values in batch.items()}
        yield moved | {n: moved[n].permute(0, 3, 1, 2) / 255 for n in PICTURES if n in moved}
