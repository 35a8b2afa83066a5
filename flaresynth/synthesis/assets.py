"""The renderer's inputs: the user's files, and what the cache holds of them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from flaresynth.depth.completion import complete
from flaresynth.depth.files import decode_depth, decode_tree_depth
from flaresynth.depth.identity import COMPLETION_VERSION, DepthSource
from flaresynth.depth.maps import DepthMap, is_sparse
from flaresynth.errors import FlaresynthError, InputError
from flaresynth.optics.arrays import Pixels
from flaresynth.recipe.flare import Flares
from flaresynth.recipe.models import Recipe
from flaresynth.sources.cache import Cache
from flaresynth.sources.fingerprints import read_unchanged
from flaresynth.sources.folder import Folder
from flaresynth.sources.hashing import hash_of
from flaresynth.sources.images import DECODERS, Box, UnreadableError, decode_image, decode_region
from flaresynth.sources.inventory import File, Flare, Photo
from flaresynth.synthesis.choosing import Choice, Chooser
from flaresynth.synthesis.flares.captured import CAPTURED_VERSION, without_noise
from flaresynth.synthesis.flares.cleaning import clean_alone, clean_pair, clean_reflective
from flaresynth.synthesis.flares.generating.generator import generate_flare
from flaresynth.synthesis.flares.generating.ghosts import generate_ghosts
from flaresynth.synthesis.flares.prepared import PreparedFlare, canvas_side
from flaresynth.synthesis.framing import reduction_of
from flaresynth.synthesis.scenes.pool import CachedScene
from flaresynth.synthesis.scenes.rendering.view import SceneLamp

_CLEANING_VERSION = 1
"""Raise it with any change to how the flares of every recipe are cleaned."""
_PACKING_VERSION = 5
"""Raise it with any change to how a prepared flare is laid out in the cache."""

_Decoded = TypeVar("_Decoded")


class DepthNotCachedError(FlaresynthError):
    """A depth map is missing from the cache. Rendering loads no model, so it cannot remake it."""


class Assets(Protocol):
    def photo(self, photo: Photo, reduction: int) -> Pixels: ...

    def region(self, photo: Photo, box: Box) -> Pixels: ...

    def depth(self, photo: Photo) -> DepthMap: ...

    def lamps(self, photo: Photo) -> list[SceneLamp]:
        """Return a generated scene's visible lamps, of which there is at least one, or else []."""

    def flare(self, flare: Flare, reflective: bool = False) -> PreparedFlare: ...


def chosen_flares(
    assets: Assets, chooser: Chooser, choice: Choice
) -> tuple[PreparedFlare | None, PreparedFlare | None]:
    """Return the sample's flare and its ghosts. Either is None if the sample has none."""
    flare, ghosts = choice.flare, choice.reflective
    return (
        None if flare is None else assets.flare(chooser.flares[flare]),
        None if ghosts is None else assets.flare(chooser.reflective[ghosts], reflective=True),
    )


def clean_flare(flare: Pixels, light: Pixels | None, settings: Flares) -> tuple[Pixels, Pixels]:
    if light is not None:
        return clean_pair(flare, light, settings)
    return clean_alone(without_noise(flare) if settings.captured else flare, settings)


def prepare_flare(flare: Pixels, light: Pixels | None, recipe: Recipe) -> PreparedFlare:
    return PreparedFlare.from_images(*clean_flare(flare, light, recipe.flares), canvas_side(recipe))


def _decode(folder: Folder, file: File, decode: Callable[[bytes], _Decoded]) -> _Decoded:
    try:
        return decode(read_unchanged(folder, file))
    except UnreadableError as error:
        raise InputError(f"{folder / file.path} is {error}.") from None


def _photo(folder: Folder, photo: Photo, reduction: int) -> Pixels:
    return _decode(folder, photo, functools.partial(decode_image, reduction=reduction))


# For small samples, decoding is most of the work. Decoded photos are kept, up to 150 MB.
_KEPT_PIXELS = 100_000
_kept_photo = functools.lru_cache(maxsize=500)(_photo)
_CACHED_FROM_PIXELS = 4_000_000


@dataclass(frozen=True)
class CachedAssets:
    """Reads photos, depth maps and flares through the cache. It is small enough to send to
    workers."""

    recipe: Recipe
    folders: dict[str, Folder]
    """The input folders, by their recipe section: backgrounds, flares and depth."""
    depth_source: DepthSource | None
    cache: Cache
    reuses_photos: bool = False
    """Whether each photo is used often enough to cache the reduced copy of a large one."""
    has_tree_depth: bool = False
    """Whether the depth files are KITTI's scans or Cityscapes' disparity maps."""

    def _decode(self, source: str, file: File, decode: Callable[[bytes], _Decoded]) -> _Decoded:
        return _decode(self.folders[source], file, decode)

    def scene(self, entry: Photo) -> CachedScene:
        return CachedScene.of(entry, self.recipe, self.cache)

    def lamps(self, photo: Photo) -> list[SceneLamp]:
        return [] if photo.generated is None else self.scene(photo).lamps()

    def photo(self, photo: Photo, reduction: int = 1) -> Pixels:
        if photo.generated is not None:
            return self.scene(photo).picture()
        key = self.photo_key(photo)
        if key and reduction == reduction_of(photo, self.recipe):
            packed = self.cache.get("photos", key)
            if packed is None:
                pixels = _photo(self.folders["backgrounds"], photo, reduction)
                self.cache.put(
                    "photos", key, np.array(pixels.shape, "<u4").tobytes() + pixels.tobytes()
                )
                return pixels
            return np.frombuffer(packed[12:], np.uint8).reshape(np.frombuffer(packed[:12], "<u4"))
        small = reduction > 1 and photo.width * photo.height <= _KEPT_PIXELS * reduction**2
        return (_kept_photo if small else _photo)(self.folders["backgrounds"], photo, reduction)

    def region(self, photo: Photo, box: Box) -> Pixels:
        return self._decode("backgrounds", photo, functools.partial(decode_region, box=box))

    def photo_key(self, photo: Photo) -> str | None:
        """Return the cache key of the photo's reduced copy, or None if it is decoded on every
        use."""
        if photo.generated is not None:
            return None
        if not self.reuses_photos or photo.width * photo.height < _CACHED_FROM_PIXELS:
            return None
        reduction = reduction_of(photo, self.recipe)
        return hash_of("photo", DECODERS, photo.sha256, reduction) if reduction > 1 else None

    def depth_key(self, photo: Photo) -> str | None:
        """Return the cache key of the model's map of the photo, or None if no model is used."""
        model = self.depth_source and self.depth_source.estimator
        return model.cache_key(photo.sha256) if model else None

    def completed_key(self, photo: Photo) -> str | None:
        """Return the cache key of the photo's completed map, or None if it needs none."""
        if not (photo.depth and self.depth_source and self.depth_source.is_completed):
            return None
        return hash_of(
            ("completed depth", COMPLETION_VERSION, DECODERS, self.depth_key(photo)),
            (photo.sha256, photo.depth.sha256, photo.calibration and dict(photo.calibration)),
            (self.depth_source.kind, self.recipe.depth.steps_per_metre),
        )

    def depth(self, photo: Photo) -> DepthMap:
        """Return the photo's depth. A completed map that the cache lacks is made and cached."""
        if photo.generated is not None:
            return self.scene(photo).depth()
        assert self.depth_source
        if not photo.depth:
            return self._estimate(photo, self.depth_source)
        if key := self.completed_key(photo):
            packed = self.cache.get("depth", key)
            if packed is None:
                packed = memoryview(self._completed(photo, photo.depth).pack_completed())
                self.cache.put("depth", key, bytes(packed))
            return DepthMap.unpack_completed(packed, self.depth_source.kind)
        if self.recipe.renders_from_depth:  # One sparse map may lie among many dense ones.
            return self._completed(photo, photo.depth)
        return self._measured(photo, photo.depth)

    def _measured(self, photo: Photo, file: File) -> DepthMap:
        assert self.depth_source
        of_tree = functools.partial(decode_tree_depth, photo=photo)
        raw = self._decode("depth", file, of_tree if self.has_tree_depth else decode_depth)
        return DepthMap.from_raw(raw, self.depth_source.kind, self.recipe.depth.steps_per_metre)

    def _completed(self, photo: Photo, file: File) -> DepthMap:
        measured = self._measured(photo, file)
        model = self.depth_source and self.depth_source.completing_model
        if not is_sparse(measured.raw > 0):
            return measured
        return complete(
            measured, self.photo(photo), self._estimate(photo, model) if model else None
        )

    def _estimate(self, photo: Photo, model: DepthSource) -> DepthMap:
        if packed := self.cache.get("depth", model.cache_key(photo.sha256)):
            return DepthMap.unpack(packed, model.kind)
        raise DepthNotCachedError(
            f"The depth of {photo.path} has gone from the cache {self.cache.folder} since the "
            "run began. Start the run again, and it will be estimated again."
        )

    def flare_key(self, flare: Flare, reflective: bool) -> str:
        settings = self.recipe.flares
        captured = settings.captured and CAPTURED_VERSION
        return hash_of(
            ("reflective" if reflective else "flare", _CLEANING_VERSION, _PACKING_VERSION),
            (flare.sha256, flare.light and flare.light.sha256),
            (canvas_side(self.recipe), settings.fade),
            (settings.black_percentile, settings.core_threshold, captured),
        )

    def flare(self, flare: Flare, reflective: bool = False) -> PreparedFlare:
        """Return the flare from the cache. If it is missing or damaged, prepare and cache it
        first."""
        key = self.flare_key(flare, reflective)
        if packed := self.cache.get("flares", key):
            return PreparedFlare.unpack(packed)
        if reflective:
            prepared = self._prepare_ghosts(flare)
        else:
            prepared = prepare_flare(*self.flare_images(flare), self.recipe)
        self.cache.put("flares", key, prepared.pack())
        return prepared

    def flare_images(self, flare: Flare) -> tuple[Pixels, Pixels | None]:
        """Return the images of the flare and of its light source, before any cleaning."""
        if flare.generated is not None:
            return generate_flare(self.recipe.flares.seed, flare.generated)
        light = self._decode("flares", flare.light, decode_image) if flare.light else None
        return self._decode("flares", flare, decode_image), light

    def _prepare_ghosts(self, flare: Flare) -> PreparedFlare:
        if flare.generated is None:
            ghosts = self._decode("flares", flare, decode_image)
        else:
            ghosts = generate_ghosts(self.recipe.flares.seed, flare.generated)
        cleaned = clean_reflective(ghosts, self.recipe.flares)
        return PreparedFlare.from_images(cleaned, None, canvas_side(self.recipe))
