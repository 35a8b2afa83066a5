"""Restoring one image of any size.

The network works on a smaller copy. What it changes there is held in maps, which are enlarged and
applied to the full image, one strip at a time.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from flaresynth.errors import InputError
from flaresynth.training.networks import Restorer
from flaresynth.training.networks.settings import WORKING_SIZE
from flaresynth.training.networks.sizes import within_short_side
from flaresynth.training.restoring.detail import detail_maps, with_detail
from flaresynth.training.restoring.enlarging import bicubic_rows, bilinear_rows
from flaresynth.training.restoring.light_blending import (
    SATURATED,
    SATURATED_WHEN_SHRUNK,
    light_weights,
)
from flaresynth.training.restoring.tiling import in_tiles

_STRIP_PIXELS = 1 << 17
_MAX_VIEW_AREA = 4
"""The largest area that an untiled network sees, as a multiple of the working size squared."""


class Layers(NamedTuple):
    clean: NDArray[Any]
    flare: NDArray[Any] | None
    """The flare layer, or None if it was not asked for."""


def restore_pixels(
    network: Restorer,
    pixels: NDArray[Any],
    *,
    flare: bool = False,
    blend_lights: bool = False,
    working_size: int | None = None,
    strength: float = 1.0,
) -> Layers:
    """Restore an H×W×3 sRGB image of uint8 or uint16, and return layers of the same type.

    The network runs in float32 on its own device. It sees a copy whose short side is at most
    `working_size`, which by default comes from its settings. It keeps its training mode, so a
    training loop can validate with this function. `strength`, from 0 to 1, is the share of the
    network's change that is applied.
    """
    if pixels.dtype not in (np.uint8, np.uint16) or pixels.shape[2:] != (3,) or not pixels.size:
        raise InputError(
            f"pixels must be H×W×3 uint8 or uint16, not {pixels.shape} {pixels.dtype}."
        )
    check_flare_layer(network, flare)
    check_settings(working_size, strength)
    maps = predict_maps(network, network_input(network, pixels, working_size))
    return apply_maps(
        network, pixels, maps, flare=flare, blend_lights=blend_lights, strength=strength
    )


def has_own_maps(network: Restorer) -> bool:
    """Tell whether the network predicts maps, and not a picture from which we derive them."""
    return network.plugin.predicts_maps and network.focus is None


def network_input(network: Restorer, pixels: NDArray[Any], working_size: int | None) -> Tensor:
    """Return the small copy of an image that the network sees, as 1×3×h×w on the CPU."""
    shrink = _shrink if network.plugin.tiles else whole_view
    image = _to_tensor(shrink(pixels, working_size or network.settings.working_size))
    if not has_own_maps(network):
        return image
    module: Any = network.backbone
    with _evaluating(network), network.naming_errors("while shrinking an image"):
        small: Tensor = module.shrink(image)
    return small


def predict_maps(network: Restorer, image: Tensor) -> Tensor:
    """Run the network, and return maps on the CPU that say how to change the full image.

    `image` may be a batch if the network has its own maps.
    """
    with _evaluating(network) as device:
        maps = _run_network(network, image, device)
    if not maps.isfinite().all():
        raise network.plugin.failure(
            "returned NaN or infinity. Its training has diverged, or its code is at fault."
        )
    return maps


@torch.no_grad()
def apply_maps(
    network: Restorer,
    pixels: NDArray[Any],
    maps: Tensor,
    *,
    flare: bool,
    blend_lights: bool,
    strength: float,
) -> Layers:
    """Enlarge the maps, and apply them to the full image."""
    size, module = (pixels.shape[0], pixels.shape[1]), cast(Any, network.backbone)
    if has_own_maps(network):
        apply, maps_of = module.apply_maps, bilinear_rows(maps, size)
    else:
        apply = with_detail if network.plugin.dehazes else _add_change
        maps_of = bicubic_rows(maps, size)
    lights_of = bilinear_rows(_lights(pixels), size) if blend_lights else None
    result = Layers(np.empty_like(pixels, order="C"), np.empty_like(pixels) if flare else None)
    step = max(1, _STRIP_PIXELS // size[1])
    for top in range(0, size[0], step):
        rows = slice(top, top + step)
        strip = _to_tensor(pixels[rows])
        clean, glow = apply(strip, maps_of(rows)).tensor_split([3], 1)
        if lights_of:
            clean = clean.clamp(0, 1).lerp(strip, lights_of(rows))
        if strength != 1:
            clean = strip.lerp(clean.clamp(0, 1), float(strength))
        result.clean[rows] = _to_pixels(clean, pixels.dtype)
        if result.flare is not None:
            result.flare[rows] = _to_pixels(glow, pixels.dtype)
    return result


def check_flare_layer(network: Restorer, wanted: bool) -> None:
    if wanted and network.outputs == 3:
        raise InputError(
            f"{network.settings.name} gives only the clean image, and no flare layer. Leave out "
            "--flare-out."
        )


def whole_view(pixels: NDArray[Any], working_size: int) -> NDArray[Any]:
    """Shrink an image until a network can see it in one pass, even if it is a panorama."""
    proportions = max(pixels.shape[:2]) / min(pixels.shape[:2])
    return _shrink(pixels, math.ceil(working_size * min(1, _MAX_VIEW_AREA / proportions) ** 0.5))


def check_settings(working_size: int | None, strength: float) -> None:
    if working_size is not None and working_size < 1:
        raise InputError(f"working_size must be at least 1, not {working_size}.")
    if not 0 <= strength <= 1:
        raise InputError(f"strength must be from 0 to 1, not {strength}.")


@contextmanager
def _evaluating(network: Restorer) -> Iterator[torch.device]:
    device, was_training = next(network.parameters()).device, network.training
    network.eval()
    try:
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            yield device
    finally:
        network.train(was_training)


def _run_network(network: Restorer, image: Tensor, device: torch.device) -> Tensor:
    plugin = network.plugin

    def run(forward: Callable[[Tensor], Tensor], image: Tensor) -> Tensor:
        return in_tiles(forward, image) if plugin.tiles else forward(image)

    if has_own_maps(network):
        module: Any = network.backbone
        with network.naming_errors("while predicting its maps"):
            return run(lambda tile: module.predict_maps(tile.to(device)).cpu(), image)

    # All tiles share one threshold, or each would hide different pixels.
    threshold = network.focus.threshold(image.to(device)) if network.focus else None

    def layers(tile: Tensor) -> Tensor:
        # This avoids `forward`, which a trainer may have wrapped in mixed precision.
        output = network.predict(tile.to(device, copy=True), threshold).cpu()
        if not output.isfinite().all():  # clamping would hide an infinity
            return torch.full_like(output, torch.nan)
        return output.clamp(0, 1)

    if plugin.dehazes:
        return detail_maps(image, run(layers, image))

    def change_and_flare(tile: Tensor) -> Tensor:
        clean, flare = layers(tile).tensor_split([3], 1)
        return torch.cat([clean - tile, flare], 1)

    return run(change_and_flare, image)


def _add_change(image: Tensor, maps: Tensor) -> Tensor:
    change, flare = maps.tensor_split([3], 1)
    return torch.cat([image + change, flare], 1)


def _lights(pixels: NDArray[Any]) -> Tensor:
    small = _shrink(pixels, WORKING_SIZE)
    saturated = SATURATED if small is pixels else SATURATED_WHEN_SHRUNK
    return torch.from_numpy(light_weights(small, saturated))[None, None]


def _shrink(pixels: NDArray[Any], short_side: int) -> NDArray[Any]:
    height, width = within_short_side(pixels.shape[0], pixels.shape[1], short_side)
    if (height, width) == pixels.shape[:2]:
        return pixels

    def resized(values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(Image.fromarray(values).resize((width, height), Image.Resampling.BICUBIC))

    if pixels.dtype == np.uint8:
        return resized(pixels)
    # Pillow has no 16-bit RGB mode.
    planes = [resized(pixels[..., channel].astype(np.float32)) for channel in range(3)]
    return np.asarray(np.rint(np.dstack(planes)).clip(0, 65535), np.uint16)


def _to_tensor(pixels: NDArray[Any]) -> Tensor:
    planes = pixels.transpose(2, 0, 1).astype(np.float32, order="C")
    return torch.from_numpy(planes)[None].div_(np.iinfo(pixels.dtype).max)


def _to_pixels(image: Tensor, dtype: np.dtype[Any]) -> NDArray[Any]:
    white = np.iinfo(dtype).max
    planes = image[0].mul(white).round_().clamp_(0, white).numpy().astype(dtype)
    return np.asarray(cv2.merge(list(planes)))
