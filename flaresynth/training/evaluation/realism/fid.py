"""The two parts of FID: Inception's features, and the Fréchet distance between sets of them."""

import math
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from flaresynth.errors import InputError
from flaresynth.sources.hub import brief, giving_up_on_silence

# The same aliases in optics.arrays would import numba.
Floats = NDArray[np.float64]
Pixels = NDArray[np.uint8]

_INPUT_SIZE = (299, 299)


def load_inception(weights: Path | None) -> torch.nn.Module:
    """Load the network on which FID is defined. Without `weights`, they are downloaded."""
    try:
        from torch_fidelity import FeatureExtractorInceptionV3  # type: ignore[import-untyped]
    except ImportError:
        raise InputError("FID needs an extra: pip install 'flaresynth[fid]'.") from None
    try:
        # torch announces its download on standard output, which is for results.
        with giving_up_on_silence(), redirect_stdout(sys.stderr):
            network: torch.nn.Module = FeatureExtractorInceptionV3(
                "inception", ["2048"], feature_extractor_weights_path=weights and str(weights)
            )
    except Exception as error:
        raise InputError(
            f"Cannot load Inception's weights: {brief(error)}. Copy torch-fidelity's "
            "weights-inception-2015-12-05-6726825d.pth to this machine and pass --fid-weights FILE."
        ) from None
    return network


@torch.inference_mode()
def extract_features(inception: torch.nn.Module, pictures: Sequence[Pixels], device: str) -> Floats:
    """Return a row of 2,048 pooled features per picture."""
    squares = [Image.fromarray(p).resize(_INPUT_SIZE, Image.Resampling.BICUBIC) for p in pictures]
    batch = torch.from_numpy(np.array(squares)).to(device).permute(0, 3, 1, 2)
    return np.asarray(inception(batch)[0].cpu().numpy(), np.float64)


def frechet_distance(ours: Floats, theirs: Floats) -> float:
    """Return the squared Fréchet distance between Gaussians fitted to two sets of features."""
    # The trace of the covariances' root is a sum of singular values, even for few pictures.
    first, second = (
        np.asarray(np.linalg.qr((each - each.mean(axis=0)) / math.sqrt(len(each) - 1), "r"))
        for each in (ours, theirs)
    )
    shift = np.square(ours.mean(axis=0) - theirs.mean(axis=0)).sum()
    shared = np.linalg.norm(first @ second.T, "nuc")
    return float(shift + np.square(first).sum() + np.square(second).sum() - 2 * shared)
