"""Reading a caller's array, tensor or Pillow image as RGB pixels, and giving its form back."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from flaresynth.errors import InputError
from flaresynth.optics.arrays import Pixels, kernel
from flaresynth.paths import Location, local_path
from flaresynth.sources.images import UnreadableError

_CHANNEL_COUNTS = (1, 2, 3, 4)  # grey or RGB, with or without alpha
_ARRAY_MODES = ("L", "LA", "RGB", "RGBA", "I;16", "F")
_OVERSHOOT = 0.3  # Bicubic resizing leaves floats a little outside [0, 1].


def is_tensor(value: Any) -> bool:
    """Tell whether it is a torch tensor, without importing torch."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_tv_tensor(value: Any, *kinds: str) -> bool:
    """Tell whether it is one of these classes of `torchvision.tv_tensors`."""
    module = sys.modules.get("torchvision.tv_tensors")
    return isinstance(value, tuple(getattr(module, kind, ()) for kind in kinds))


def as_array(value: Any) -> NDArray[Any]:
    """Return the values of an array, a tensor on any device, or a Pillow image."""
    if not is_tensor(value):
        return np.asarray(value)
    import torch

    tensor = value.detach().as_subclass(torch.Tensor).cpu()
    return np.asarray((tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy())


def read_file(path: Location, decode: Callable[[bytes], NDArray[Any]]) -> NDArray[Any]:
    try:
        return decode(local_path(path).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnreadableError as error:
        raise InputError(f"{path} is {error}.") from None


def like(original: Any, values: NDArray[Any]) -> Any:
    """Return the values as the same type as `original`, with its dtype and on its device."""
    if isinstance(original, Image.Image):
        image = Image.fromarray(values)
        if image.mode == original.mode:  # a colour profile holds only for its own mode
            image.info.update(original.info)
        return image
    if not is_tensor(original):
        return values
    import torch

    tensor = torch.from_numpy(values).to(original.device, original.dtype)
    return tensor.as_subclass(type(original)) if is_tv_tensor(original, "TVTensor") else tensor


class GivenImage:
    """One image of the caller's, which is never changed."""

    def __init__(self, image: Any, role: str = "image") -> None:
        self._original = image
        if isinstance(image, Image.Image) and image.mode not in _ARRAY_MODES:
            image = _in_array_mode(image)
        values = as_array(image)
        axis = _channel_axis(values.shape, is_tensor(image))
        if axis is None or not (values.dtype.kind == "f" or values.dtype in (np.uint8, np.uint16)):
            found = f"{values.dtype} of shape {values.shape}" if values.ndim else repr(image)[:60]
            raise InputError(
                f"The {role} must be one RGB or grey image, as an array, a tensor or a Pillow "
                f"image, of uint8, of uint16 or of floats in [0, 1]; this is {found}."
            )
        self._shape, self._axis = values.shape, axis
        self._values = values if values.ndim == 3 else values[None]
        count = self._values.shape[axis]
        self._colours = (slice(None),) * axis + (slice(1 if count < 3 else 3),)
        self._levels = _as_levels(self._values, role)
        self.pixels: Pixels = _interleaved(self._levels[self._colours], axis)
        """The image as 8-bit RGB, without its alpha channel."""

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    def as_pillow(self) -> Image.Image:
        """Return an 8-bit copy, with the alpha channel if there is one."""
        levels = np.moveaxis(self._levels, self._axis, 2)
        return Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels)

    def changed_to(self, pixels: Pixels) -> Any:
        """Return a changed copy of `pixels` in the caller's form.

        Only the change is in 8-bit steps, so an image of more bits keeps its fine values.
        """
        return self._in_form(pixels, keeps_fine_values=True)

    def with_pixels(self, pixels: Pixels) -> Any:
        """Return another picture of the same size in the caller's form."""
        return self._in_form(pixels, keeps_fine_values=False)

    def _in_form(self, pixels: Pixels, keeps_fine_values: bool) -> Any:
        own, levels = self._values[self._colours], self._levels[self._colours]
        new: NDArray[Any] = _arranged(pixels, self._axis, is_grey=own.shape[self._axis] == 1)
        if own.dtype != np.uint8:
            new = _changed(own, levels, new) if keeps_fine_values else _scaled(new, own.dtype)
        elif np.may_share_memory(new, own):
            new = new.copy()
        if new.shape != self._values.shape:
            colours, new = new, self._values.copy()
            new[self._colours] = colours
        return like(self._original, new.reshape(self._shape))


def _in_array_mode(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # `convert` would clip 16 bits to white
        return Image.fromarray(np.asarray(image).clip(0, 65535).astype(np.uint16))
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _channel_axis(shape: Sequence[int], is_torch: bool) -> int | None:
    """Return the axis of the channels, or None if this is not the shape of one image.

    If both ends could be the channels, they come first in a tensor and last in an array.
    """
    if len(shape) not in (2, 3) or 0 in shape:
        return None
    if len(shape) == 2:
        return 0
    axes = (0, 2) if is_torch else (2, 0)
    return next((axis for axis in axes if shape[axis] in _CHANNEL_COUNTS), None)


def _white(dtype: np.dtype[Any]) -> int:
    return 1 if dtype.kind == "f" else int(np.iinfo(dtype).max)


def _as_levels(values: NDArray[Any], role: str) -> Pixels:
    if values.dtype == np.uint8:
        return values
    floats, white = _flat_floats(values), _white(values.dtype)
    low, high = float(floats.min()) / white, float(floats.max()) / white
    if not -_OVERSHOOT <= low <= high <= 1 + _OVERSHOOT:
        raise InputError(
            f"The {role} must be of uint8 or of floats in [0, 1], and its values run from "
            f"{low:.3g} to {high:.3g}. Divide levels by 255, and normalise only afterwards."
        )
    return _rounded(floats, np.float32(255 / white)).reshape(values.shape)


def _flat_floats(values: NDArray[Any]) -> NDArray[Any]:
    """Return the values in one row, of a type that the kernels take."""
    flat = np.ascontiguousarray(values, np.float64 if values.itemsize > 4 else np.float32).ravel()
    flat.flags.writeable = False  # always read-only, so that numba compiles only one version
    return flat


@kernel
def _rounded(values: NDArray[Any], scale: np.float32) -> Pixels:
    levels = np.empty(len(values), np.uint8)
    for i in range(len(values)):
        level: Any = np.int32(np.rint(values[i] * scale))  # `int` has 64 bits, and is slower
        levels[i] = min(max(level, 0), 255)
    return levels


def _interleaved(colours: Pixels, axis: int) -> Pixels:
    if colours.shape[axis] == 1:
        return np.asarray(cv2.merge([colours.squeeze(axis)] * 3), np.uint8)
    last = np.moveaxis(colours, axis, 2)
    if axis == 2 or last.flags.c_contiguous:
        return np.ascontiguousarray(last)
    return np.asarray(cv2.merge(list(colours)), np.uint8)


def _arranged(pixels: Pixels, axis: int, is_grey: bool) -> Pixels:
    """Return RGB pixels as grey or RGB, with the channels on this axis."""
    if is_grey:
        return np.expand_dims(np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8), axis)
    if axis == 2:
        return pixels
    planes = np.empty((3, *pixels.shape[:2]), np.uint8)
    cv2.split(pixels, list(planes))
    return planes


def _scaled(levels: Pixels, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.asarray(levels * np.float32(_white(dtype)) / np.float32(255), dtype)


def _changed(values: NDArray[Any], before: Pixels, after: Pixels) -> NDArray[Any]:
    """Move each value by as much as its level has moved."""
    floats, white = _flat_floats(values), _white(values.dtype)
    limits = np.array([white / 255, 0, white], floats.dtype)
    moved = _moved(floats, before.ravel(), after.ravel(), *limits)
    return np.asarray(moved.reshape(values.shape), values.dtype)


@kernel
def _moved(
    values: NDArray[Any], before: Pixels, after: Pixels, step: Any, black: Any, white: Any
) -> NDArray[Any]:
    moved = np.empty(len(values), values.dtype)
    for i in range(len(values)):
        steps = np.float32(after[i]) - np.float32(before[i])
        moved[i] = min(max(steps * step + values[i], black), white) if steps else values[i]
    return moved
