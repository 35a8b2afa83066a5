"""A sample as the page shows it: small pictures of its layers, and its drawn values as text."""

import base64
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from flaresynth.dataset.items import Samples
from flaresynth.report.quantities import input_psnr

_SIDE, _QUALITY = 512, 80


class Card(NamedTuple):
    number: int
    photo: str
    psnr: float | None
    pictures: dict[str, str]
    """Each layer as a data URL."""
    values: dict[str, str]


def sample_card(samples: Samples, index: int) -> Card:
    arrays, record = samples.arrays(index), samples.record(index)
    layers = samples.plan.layers
    return Card(
        index,
        record["background_path"],
        input_psnr(arrays) if {"input", "target"} <= set(layers) else None,
        {layer: _data_url(arrays[layer]) for layer in layers},
        {name: _text(value) for name, value in record.items() if name != "index"},
    )


def _data_url(layer: NDArray[Any]) -> str:
    pixels = cv2.cvtColor(layer, cv2.COLOR_RGB2BGR) if layer.ndim == 3 else _coloured(layer)
    height, width = pixels.shape[:2]
    if (scale := _SIDE / max(width, height)) < 1:
        size = (max(1, round(width * scale)), max(1, round(height * scale)))
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    data = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(data.tobytes()).decode()}"


def _coloured(values: NDArray[Any]) -> NDArray[Any]:
    """A map on a log scale: the smallest value is brightest, and holes are black."""
    known = np.isfinite(values) & (values > 0)
    levels = np.zeros(values.shape, np.uint8)
    if known.any():
        logs = np.log(values[known].astype(np.float32))
        levels[known] = 255 - 230 * (logs - logs.min()) / max(np.ptp(logs), 1e-6)
    return cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, float):
        return f"{value:.4g}"
    return "none" if value is None else str(value)
