"""The renderer's inputs: photos from their folder, and flares and depth from the cache."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from flaresynth.depth.files import decode_depth
from flaresynth.depth.identity import DepthSource
from flaresynth.depth.maps import MAP_VERSION, DepthMap
from flaresynth.errors import FlaresynthError, InputError
from flaresynth.optics.arrays import Pixels
from flaresynth.recipe.models import Recipe
from flaresynth.sources.cache import Cache
from flaresynth.sources.fingerprints import read_unchanged
from flaresynth.sources.folder import Folder
from flaresynth.sources.hashing import hash_of
from flaresynth.sources.images import UnreadableError, decode_image
from flaresynth.sources.inventory import File, Flare, Photo
from flaresynth.synthesis.flare.cleaning import clean_alone, clean_pair, clean_reflective
from flaresynth.synthesis.flare.generator import generate_flare
from flaresynth.synthesis.flare.ghosts import generate_ghosts
from flaresynth.synthesis.flare.prepared import PreparedFlare, canvas_side
from flaresynth.synthesis.interface import RENDERER_VERSION

_PACKING_VERSION = 2
"""Raise it with any change to how a prepared flare is laid out in the cache."""

_Decoded = TypeVar("_Decoded")


class DepthNotCachedError(FlaresynthError):
    """Rendering never loads a model, so it cannot make this entry again by itself."""


class Assets(Protocol):
    def photo(self, photo: Photo, reduction: int) -> Pixels: ...

    def depth(self, photo: Photo) -> DepthMap: ...

    def flare(self, flare: Flare, reflective: bool = False) -> PreparedFlare: ...


def prepare_flare(flare: Pixels, light: Pixels | None, recipe: Recipe) -> PreparedFlare:
    settings = recipe.flares
    cleaned = clean_alone(flare, settings) if light is None else clean_pair(flare, light, settings)
    return PreparedFlare.from_images(*cleaned, canvas_side(recipe))


def _decode(folder: Folder, file: File, decode: Callable[[bytes], _Decoded]) -> _Decoded:
    try:
        return decode(read_unchanged(folder, file))
    except UnreadableError as error:
        raise InputError(f"{folder / file.path} is {error}.") from None


def _photo(folder: Folder, photo: Photo, reduction: int) -> Pixels:
    return _decode(folder, photo, functools.partial(decode_image, reduction=reduction))


# For small samples, decoding is most of the work. This holds 150 MB at most.
_KEPT_PIXELS = 100_000
_kept_photo = functools.lru_cache(maxsize=500)(_photo)


@dataclass(frozen=True)
class CachedAssets:
    """Small enough to travel with every task."""

    recipe: Recipe
    folders: dict[str, Folder]
    """By recipe section: backgrounds, flares, depth."""
    depth_source: DepthSource | None
    cache: Cache

    def _decode(self, source: str, file: File, decode: Callable[[bytes], _Decoded]) -> _Decoded:
        return _decode(self.folders[source], file, decode)

    def photo(self, photo: Photo, reduction: int = 1) -> Pixels:
        small = reduction > 1 and photo.width * photo.height <= _KEPT_PIXELS * reduction**2
        return (_kept_photo if small else _photo)(self.folders["backgrounds"], photo, reduction)

    def depth_key(self, photo: Photo) -> str:
        assert self.depth_source
        source, content = self.depth_source, (photo.depth or photo).sha256
        return hash_of("depth", MAP_VERSION, source.revision, source.kind, content)

    def depth(self, photo: Photo) -> DepthMap:
        assert self.depth_source
        if packed := self.cache.get("depth", self.depth_key(photo)):
            return DepthMap.unpack(packed, self.depth_source.kind)
        if photo.depth is None:
            raise DepthNotCachedError(
                f"The depth of {photo.path} has gone from the cache {self.cache.folder} since the "
                "run began. Start the run again, and it will be estimated again."
            )
        raw = self._decode("depth", photo.depth, decode_depth)
        depth = DepthMap.from_raw(raw, self.depth_source.kind)
        self.cache.put("depth", self.depth_key(photo), depth.pack())
        return depth

    def flare_key(self, flare: Flare, reflective: bool) -> str:
        settings = self.recipe.flares
        return hash_of(
            ("reflective" if reflective else "flare", RENDERER_VERSION, _PACKING_VERSION),
            (flare.sha256, flare.light and flare.light.sha256),
            (canvas_side(self.recipe), settings.fade),
            (settings.black_percentile, settings.core_threshold),
        )

    def flare(self, flare: Flare, reflective: bool = False) -> PreparedFlare:
        """From the cache, where it is put first if it is missing or damaged."""
        key = self.flare_key(flare, reflective)
        if packed := self.cache.get("flares", key):
            return PreparedFlare.unpack(packed)
        prepared = self._prepare_ghosts(flare) if reflective else self._prepare_flare(flare)
        self.cache.put("flares", key, prepared.pack())
        return prepared

    def _prepare_flare(self, flare: Flare) -> PreparedFlare:
        if flare.generated is not None:
            return prepare_flare(
                *generate_flare(self.recipe.flares.seed, flare.generated), self.recipe
            )
        light = self._decode("flares", flare.light, decode_image) if flare.light else None
        return prepare_flare(self._decode("flares", flare, decode_image), light, self.recipe)

    def _prepare_ghosts(self, flare: Flare) -> PreparedFlare:
        if flare.generated is None:
            ghosts = self._decode("flares", flare, decode_image)
        else:
            ghosts = generate_ghosts(self.recipe.flares.seed, flare.generated)
        cleaned = clean_reflective(ghosts, self.recipe.flares)
        return PreparedFlare.from_images(cleaned, None, canvas_side(self.recipe))
