"""The depth task, and the one model that a depth worker keeps between tasks."""

import functools
import gc
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from flaresynth.errors import InputError

if TYPE_CHECKING:
    from flaresynth.depth.estimating.model import DepthModel, RawMap
    from flaresynth.depth.estimating.on_cpu import CpuEstimator
    from flaresynth.depth.estimating.on_gpu import GpuEstimator
    from flaresynth.depth.identity import DepthSource
    from flaresynth.sources.inventory import Photo
    from flaresynth.synthesis.assets import CachedAssets

_current = threading.local()
_loading = threading.Lock()
_loaded_early: dict[tuple[str, str | None], "DepthModel"] = {}


class DepthWorker(NamedTuple):
    """Where one copy of the depth model runs."""

    device: str
    threads: int


def call_as(worker: DepthWorker | None, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function`. Any depth task within it runs on this worker's device."""
    _current.worker = worker
    return function(*arguments)


def import_libraries() -> None:
    """Import what depth needs, which takes most of a depth worker's start-up."""
    from transformers import AutoImageProcessor, DPTForDepthEstimation  # noqa: F401


def load_model(assets: "CachedAssets") -> None:
    """Download the depth model if necessary, and load it for the tasks that follow."""
    from flaresynth.depth.estimating.model import DepthModel

    name, revision = str(assets.recipe.depth.model), _source(assets).revision
    with _naming_remedy(assets):
        _loaded_early[name, revision] = DepthModel(name, revision)


def release_model() -> None:
    """Free the model's memory. A cluster's workers need this, since they outlive the run."""
    if _estimator.cache_info().currsize:
        import torch

        _estimator.cache_clear()
        gc.collect()
        torch.cuda.empty_cache()


def estimate_depth(assets: "CachedAssets", photos: Sequence["Photo"]) -> None:
    """Estimate the photos' depth maps, and put them into the cache."""
    from flaresynth.depth.estimating.model import Request

    worker, source, name = _current.worker, _source(assets), assets.recipe.depth.model
    with _loading, _naming_remedy(assets):
        estimator = _estimator(name, source.revision, worker.device, source.is_approximate)
    requests = [
        Request(functools.partial(assets.photo, photo), functools.partial(_keep, assets, photo))
        for photo in photos
    ]
    estimator.estimate(requests, worker.threads)


def _keep(assets: "CachedAssets", photo: "Photo", raw: "RawMap") -> None:
    from flaresynth.depth.maps import DepthMap
    from flaresynth.sources.images import UnreadableError

    source = _source(assets)
    try:
        packed = DepthMap.from_raw(raw, source.kind).pack()
    except UnreadableError as error:
        raise InputError(f"For {photo.path}, {source.model} gives {error}.") from None
    assets.cache.put("depth", source.cache_key(photo.sha256), packed)


def _source(assets: "CachedAssets") -> "DepthSource":
    assert assets.depth_source and assets.depth_source.estimator
    return assets.depth_source.estimator


@contextmanager
def _naming_remedy(assets: "CachedAssets") -> Iterator[None]:
    """If the model cannot be loaded and the recipe can do without it, say so."""
    try:
        yield
    except InputError as error:
        if _source(assets) is assets.depth_source:
            raise
        raise InputError(
            f"{error}\nThe model only helps to complete your sparse depth. --set depth.model=null "
            "completes it without one."
        ) from None


@functools.lru_cache(maxsize=1)
def _estimator(
    name: str, revision: str | None, device: str, approximate: bool
) -> "CpuEstimator | GpuEstimator":
    from flaresynth.depth.estimating.model import DepthModel
    from flaresynth.depth.estimating.on_cpu import CpuEstimator
    from flaresynth.depth.estimating.on_gpu import GpuEstimator

    model = _loaded_early.pop((name, revision), None) or DepthModel(name, revision)
    return CpuEstimator(model, approximate) if device == "cpu" else GpuEstimator(model, device)
