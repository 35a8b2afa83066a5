"""Loads a depth model, with the steps that come before and after its network."""

import inspect
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image

from flaresynth.depth.identity import cannot_load
from flaresynth.errors import InputError
from flaresynth.sources.hub import load_pretrained

# Some models take a photo at its own size. Lights need no finer depth than this.
_LARGEST_INPUT = 1536
_LARGEST_MAP = 768
_SMALLEST_INPUT = 64  # Some networks have a larger stride than a shorter side.

RawMap = NDArray[np.float32]


class Request(NamedTuple):
    """One photo whose depth is wanted. Both functions are called on worker threads."""

    load: Callable[[], NDArray[np.uint8]]
    keep: Callable[[RawMap], object]


class Input(NamedTuple):
    request: Request
    pixels: torch.Tensor
    """The photo as the network takes it: 3×H×W, in float32."""
    photo_size: tuple[int, int]


class DepthModel:
    """A model from the hub or a folder. Its network starts on the CPU, in float32."""

    def __init__(self, name: str, revision: str | None) -> None:
        self.name, self.revision = name, revision
        self._processor, self.network = _load(name, revision)
        self._model_type = self.network.config.model_type
        is_zoedepth = self._model_type == "zoedepth"
        # ZoeDepth computes its metres after its last layer, where half precision would round them.
        self.needs_float32 = is_zoedepth
        # A ZoeDepth with an indoor and an outdoor head chooses one of them for its whole batch.
        self.can_batch = not (is_zoedepth and len(self.network.config.bin_configurations) > 1)

    def prepare(self, request: Request) -> Input:
        """Load a photo, and resize and normalise it as the model expects."""
        photo = _within_limits(request.load())
        batch = self._processor(photo, input_data_format="channels_last", return_tensors="pt")
        return Input(request, batch["pixel_values"][0], (photo.shape[0], photo.shape[1]))

    def to_maps(self, outputs: Any, photo_sizes: Sequence[tuple[int, int]]) -> list[RawMap]:
        """Turn the network's outputs, which must be on the CPU, into one map per photo."""
        outputs = type(outputs)(**{key: value.float() for key, value in outputs.items()})
        return [_subsampled(each.numpy()) for each in self._post_process(outputs, photo_sizes)]

    def _post_process(
        self, outputs: Any, photo_sizes: Sequence[tuple[int, int]]
    ) -> list[torch.Tensor]:
        """Apply the model's own last steps, which remove padding and convert to metres."""
        finish = self._processor.post_process_depth_estimation
        sizes: dict[str, Any] = {}
        if "source_sizes" in inspect.signature(finish).parameters:
            sizes["source_sizes"] = photo_sizes
        if self._model_type == "depth_pro":
            if outputs.field_of_view is None:  # There is no scale, so this stays disparity.
                return list(outputs.predicted_depth)
            # It scales by the field of view only when it is given sizes. Any size gives metres.
            sizes["target_sizes"] = [tuple(values.shape) for values in outputs.predicted_depth]
        return [found["predicted_depth"] for found in finish(outputs, **sizes)]


def thread_pool(threads: int) -> ThreadPoolExecutor:
    """Return a pool in which torch uses one core per thread."""
    return ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))


def _within_limits(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return a writable copy of a photo, resized if a side is too long or too short."""
    if min(pixels.shape[:2]) >= _SMALLEST_INPUT and max(pixels.shape[:2]) <= _LARGEST_INPUT:
        return pixels.copy()
    photo = Image.fromarray(pixels)
    photo.thumbnail((_LARGEST_INPUT, _LARGEST_INPUT), Image.Resampling.BILINEAR)
    width, height = (max(side, _SMALLEST_INPUT) for side in photo.size)
    return np.array(photo.resize((width, height)))


def _subsampled(values: NDArray[Any]) -> NDArray[Any]:
    step = math.ceil(min(values.shape) / _LARGEST_MAP)
    return values[step // 2 :: step, step // 2 :: step]


def _load(model: str, revision: str | None) -> tuple[Any, Any]:
    def load(**options: Any) -> tuple[Any, Any]:
        processor = transformers.AutoImageProcessor.from_pretrained(model, **options)
        return processor, transformers.AutoModelForDepthEstimation.from_pretrained(
            model, dtype=torch.float32, output_loading_info=True, **options
        )

    try:
        processor, (network, report) = load_pretrained(model, revision, load)
    except Exception as error:
        raise cannot_load(model, error) from None
    # DPT-large ships without one layer, which it never runs. Any other would have random weights.
    unused = "fusion_stage.layers.0.residual_layer1."
    if missing := sorted(key for key in report["missing_keys"] if unused not in key):
        raise InputError(f"The depth model {model} has no weights for {', '.join(missing[:3])}.")
    return processor, network.to(memory_format=torch.channels_last).eval()
