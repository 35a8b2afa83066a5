"""Finds the entries that the cache lacks for some samples, and says how to make each of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from flaresynth.execution.disk_space import Demand
from flaresynth.execution.runner import Runner
from flaresynth.progress import counted, format_bytes
from flaresynth.sources.cache import Cache
from flaresynth.sources.inventory import Photo
from flaresynth.synthesis.assets import CachedAssets
from flaresynth.synthesis.flares import ASSET_SIZE
from flaresynth.synthesis.flares.prepared import canvas_side
from flaresynth.synthesis.framing import reduction_of
from flaresynth.synthesis.interface import Needs
from flaresynth.synthesis.scenes.pool import BYTES_PER_PIXEL

_FLARE_BYTES, _GHOST_BYTES, _DEPTH_BYTES = 1_500_000, 300_000, 300_000
_MOST_COMPLETED_BYTES = 2_500_000  # a completed map takes about a byte per pixel
_CHECKS_PER_TASK = 1024


class Entry(NamedTuple):
    """A missing entry that any worker can make."""

    path: str
    """The input that it is made from."""
    estimated_bytes: float
    make: Callable[[], object]


class Kind(NamedTuple):
    """A kind of entry that needs no model."""

    noun: str
    title: str
    """The title of its progress bar."""
    find_missing: Callable[[CachedAssets, Needs], Iterator[Entry]]


def _completed_scans(assets: CachedAssets, needs: Needs) -> Iterator[Entry]:
    scans = {key: photo for photo in needs.depth if (key := assets.completed_key(photo))}
    for key in assets.cache.lacking("depth", scans):
        photo = scans[key]
        size = min(photo.width * photo.height, _MOST_COMPLETED_BYTES)
        yield Entry(photo.path, size, partial(assets.depth, photo))


def _reduced_photos(assets: CachedAssets, needs: Needs) -> Iterator[Entry]:
    photos = {key: photo for photo in needs.photos if (key := assets.photo_key(photo))}
    for key in assets.cache.lacking("photos", photos):
        photo = photos[key]
        reduction = reduction_of(photo, assets.recipe)
        size = 3 * photo.width * photo.height / reduction**2
        yield Entry(photo.path, size, partial(assets.photo, photo, reduction))


def _scenes(assets: CachedAssets, needs: Needs) -> Iterator[Entry]:
    generated = (photo for photo in needs.photos if photo.generated is not None)
    scenes = {key: photo for photo in generated for key in assets.scene(photo).cache_keys()}
    for photo in {scenes[key] for key in assets.cache.lacking("scenes", scenes)}:
        size = BYTES_PER_PIXEL * photo.width * photo.height
        yield Entry(photo.path, size, assets.scene(photo).store)


def _flares(assets: CachedAssets, needs: Needs) -> Iterator[Entry]:
    wanted = [(f, False) for f in needs.flares] + [(f, True) for f in needs.reflective]
    flares = {assets.flare_key(*each): each for each in wanted}
    area = (canvas_side(assets.recipe) / ASSET_SIZE) ** 2
    for key in assets.cache.lacking("flares", flares):
        flare, is_reflective = flares[key]
        size = area * (_GHOST_BYTES if is_reflective else _FLARE_BYTES)
        yield Entry(flare.path, size, partial(assets.flare, flare, is_reflective))


FLARES = Kind("flare", "Flares", _flares)
COMPLETED_SCANS = Kind("completed scan", "Completing depth", _completed_scans)
_KINDS = (
    COMPLETED_SCANS,
    Kind("reduced photo", "Reducing", _reduced_photos),
    Kind("scene", "Scenes", _scenes),
    FLARES,
)


@dataclass(frozen=True)
class Missing:
    """What a cache lacks."""

    cache: Cache
    depth: list[Photo]
    """The photos whose depth a model must estimate. A scan is completed with that estimate."""
    entries: dict[Kind, list[Entry]]

    def __bool__(self) -> bool:
        return bool(self.depth) or any(self.entries.values())

    def demand(self) -> Demand:
        size = sum(entry.estimated_bytes for each in self.entries.values() for entry in each)
        size += len(self.depth) * _DEPTH_BYTES
        remedy = "move the cache with FLARESYNTH_CACHE"
        return Demand("the cache", self.cache.folder, int(size), remedy)

    def describe(self) -> str:
        start = f"Cache        {self.cache.folder}:"
        if not self:
            return f"{start} nothing to add"
        counts = {kind.noun: len(entries) for kind, entries in self.entries.items()}
        counts["depth map"] = len(self.depth)
        listed = ", ".join(counted(count, noun) for noun, count in counts.items() if count)
        return f"{start} {listed} to add, about {format_bytes(self.demand().size)}"


def find_missing(assets: CachedAssets, needs: Needs, runner: Runner | None) -> Missing:
    """Return the inputs that are needed but are not in the cache.

    With a runner, cached depth maps are also read to check that they are intact. Rendering can
    remake any other damaged entry, but not a model's depth map.
    """
    photos = {key: photo for photo in needs.depth if (key := assets.depth_key(photo))}
    lacking = assets.cache.lacking("depth", photos)
    if runner:
        present, check = sorted(photos.keys() - lacking), partial(_damaged_depth, assets.cache)
        lacking.update(runner.map("Checking depth", "maps", check, present, _CHECKS_PER_TASK, str))
    entries = {
        kind: sorted(kind.find_missing(assets, needs), key=lambda entry: entry.path)
        for kind in _KINDS
    }
    return Missing(assets.cache, [photos[key] for key in sorted(lacking)], entries)


def _damaged_depth(cache: Cache, keys: Sequence[str]) -> list[str]:
    return [key for key in keys if not cache.get("depth", key)]
