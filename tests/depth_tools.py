"""Helpers for the tests of depth models."""

from functools import partial
from unittest.mock import patch

from flaresynth.depth.estimating.model import DepthModel, Request
from flaresynth.depth.estimating.on_cpu import CpuEstimator


def on_cpu(model, bfloat16=False, approximate=False):
    """Return the estimator that a CPU with or without bfloat16 would use."""
    with patch("flaresynth.depth.estimating.on_cpu.cpu_has_bfloat16", lambda: bfloat16):
        return CpuEstimator(DepthModel(str(model), None), approximate)


def estimate(estimator, photos, threads=1):
    """Return the photos' maps, in order."""
    maps = [None] * len(photos)
    requests = [Request(each.copy, partial(maps.__setitem__, n)) for n, each in enumerate(photos)]
    estimator.estimate(requests, threads)
    return maps
