"""NIQE (Mittal et al.): how far an image's local statistics are from those of clean photos.

The image is divided into blocks, and each block gives 18 features at each of two scales. The score
is a distance between a Gaussian fitted to those features and the published one.
"""

import functools
import math
from importlib.resources import files
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from flaresynth.training.evaluation.metrics import Rgb

_Floats = NDArray[np.float64]

BLOCK_SIDE = 96
_GREY_PER_THOUSAND = np.array([299, 587, 114])
_NEIGHBOURS = ((0, 1), (1, 0), (1, 1), (1, -1))
# The published model was fitted with MATLAB's antialiased bicubic resizing. This is its kernel.
_HALVING_KERNEL = np.array([-3, -9, 29, 111, 111, 29, -9, -3]) / 256
_ROUNDING_ERROR = 1e-9
_SHAPES = np.arange(200, 10_001) / 1000


class _Model(NamedTuple):
    mean: _Floats
    covariance: _Floats
    window: _Floats


@functools.cache
def _model() -> _Model:
    with (files(__package__) / "niqe_pris_params.npz").open("rb") as file, np.load(file) as saved:
        return _Model(saved["mu_pris_param"][0], saved["cov_pris_param"], saved["gaussian_window"])


def niqe(image: Rgb) -> float | None:
    """Return the score of an H×W×3 image, or None if fewer than two of its blocks have detail."""
    height, width = (side - side % BLOCK_SIDE for side in image.shape[:2])
    if not (height and width):
        return None
    grey = np.floor((image[:height, :width] @ _GREY_PER_THOUSAND + 500) / 1000)
    with np.errstate(divide="ignore", invalid="ignore"):  # A flat block's features are NaN.
        features = np.hstack(
            [_features(grey, BLOCK_SIDE), _features(_halved(grey), BLOCK_SIDE // 2)]
        )
    complete = features[~np.isnan(features).any(axis=1)]
    if len(complete) < 2:
        return None
    difference = np.nanmean(features, axis=0) - _model().mean
    covariance = (np.cov(complete, rowvar=False) + _model().covariance) / 2
    return math.sqrt(difference @ np.linalg.solve(covariance, difference))


def _halved(grey: _Floats) -> _Floats:
    kernel = _HALVING_KERNEL
    smooth = cv2.sepFilter2D(grey, -1, kernel, kernel, anchor=(3, 3), borderType=cv2.BORDER_REFLECT)
    return np.asarray(smooth[::2, ::2], np.float64)


def _normalised(grey: _Floats) -> _Floats:
    """Subtract each pixel's local mean, and divide by its local deviation."""
    mean, mean_square = (
        np.asarray(cv2.filter2D(each, -1, _model().window, borderType=cv2.BORDER_REPLICATE), float)
        for each in (grey, grey**2)
    )
    detail = grey - mean
    # The fits count values by their sign, so rounding errors in flat areas would change the score.
    detail[np.abs(detail) < _ROUNDING_ERROR] = 0
    return np.asarray(detail / (np.sqrt(np.abs(mean_square - mean**2)) + 1))


def _features(grey: _Floats, side: int) -> _Floats:
    """Return a row per block, which describes its pixels and their products with neighbours."""
    grid = _normalised(grey).reshape(len(grey) // side, side, -1, side)
    blocks = grid.swapaxes(1, 2).reshape(-1, side, side)
    shape, _, left, right = _fit_asymmetric_gaussian(blocks)
    columns = [shape, (left + right) / 2]
    for offset in _NEIGHBOURS:
        columns += _fit_asymmetric_gaussian(blocks * np.roll(blocks, offset, axis=(1, 2)))
    return np.stack(columns, axis=1)


@functools.cache
def _gamma_table() -> _Floats:
    """Return three rows, which hold Γ(1/α), Γ(2/α) and Γ(3/α) for each α in `_SHAPES`."""
    return np.array([[math.gamma(order / shape) for shape in _SHAPES] for order in (1, 2, 3)])


def _fit_asymmetric_gaussian(blocks: _Floats) -> list[_Floats]:
    """Fit an asymmetric generalised Gaussian to each block, by matching its moments.

    Return the shapes, the means, and the scales of the left and right sides.
    """
    values = blocks.reshape(len(blocks), -1)
    squares = values**2
    left, right = (
        np.sqrt((squares * side).sum(axis=1) / side.sum(axis=1))
        for side in (values < 0, values > 0)
    )
    asymmetry = (left**3 + right**3) * (left + right) / (left**2 + right**2) ** 2
    ratio = asymmetry * np.abs(values).mean(axis=1) ** 2 / squares.mean(axis=1)
    first, second, third = _gamma_table()
    # A flat block gets the lowest shape, as it does in the published implementations.
    best = np.abs(second**2 / (first * third) - ratio[:, None]).argmin(axis=1)
    left, right = np.sqrt(first / third)[best] * [left, right]
    return [_SHAPES[best], (right - left) * (second / first)[best], left, right]
