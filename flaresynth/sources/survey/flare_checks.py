"""Notices two mistakes in a folder of flares: ordinary photos, and an incomplete download."""

import cv2
import numpy as np
from numpy.typing import NDArray

from flaresynth.errors import InputError
from flaresynth.progress import Progress
from flaresynth.recipe.flare import CollectionKind
from flaresynth.recipe.models import Recipe
from flaresynth.sources.cache import Cache
from flaresynth.sources.fingerprints import MAX_FILE_BYTES
from flaresynth.sources.hashing import hash_of
from flaresynth.sources.images import UnreadableError, decode_image, opened
from flaresynth.sources.inventory import COLLECTION_TITLES
from flaresynth.sources.own_outputs import output_kind
from flaresynth.sources.survey.flare_layouts import Library

# The published numbers of scattering and of reflective flares.
_PUBLISHED: dict[CollectionKind, tuple[int, int]] = {
    "flare7k": (5000, 2000),
    "flare_r": (962, 0),
    "flarex": (9500, 0),
}
_SAMPLE_SIZE, _SIDE = 9, 128
# A flare grows brighter away from its light on at most 3% of its area, and a typical photo on 10 to
# 30%. A captured flare is allowed more, since it may show some of its room.
_RISING_LEVELS, _RISING_SHARE, _CAPTURED_RISING_SHARE = 2, 0.04, 0.1


def refuse_ordinary_photos(library: Library, captured: bool, cache: Cache) -> None:
    """Raise an error if most of a small sample of the images are scenes, and not flares.

    Only a folder with no known layout and no light files is examined.
    """
    if not library.is_plain_folder:
        return
    paths = list(library.collections["other"].lights)
    sample = {path: library.files[path] for path in paths[:: -(-len(paths) // _SAMPLE_SIZE)]}
    key = hash_of("flares, not photos", 1, library.root.url, captured, sample)
    if cache.get("fingerprints", key):
        return
    photos = []
    for path, stamp in sample.items():
        try:
            data = library.root.read(path) if stamp.size <= MAX_FILE_BYTES else b""
            if not output_kind(data) and looks_like_a_photo(data, captured):
                photos.append(path)
        except (OSError, UnreadableError):  # the check of every file names these
            continue
    if 2 * len(photos) > len(sample):
        raise InputError(
            f"The flares folder {library.root} seems to hold ordinary photos, such as {photos[0]}. "
            "A flare is one light and its glow on a dark background. Pass photos as --backgrounds. "
            "If these are flares, move them into a subfolder named Compound_Flare."
        )
    if all(stamp.version for stamp in sample.values()):
        cache.put("fingerprints", key, b"passed")


def looks_like_a_photo(data: bytes, captured: bool = False) -> bool:
    """Tell whether a picture has the edges of a scene. A flare fades away from its light."""
    with opened(data) as image:
        reduction = 1 << max((min(image.size) // _SIDE).bit_length() - 1, 0)
    pixels = decode_image(data, reduction).max(axis=2).astype(np.float32)
    # Small pictures are not enlarged, but their slopes are measured as if they were.
    side = max(2, min(_SIDE, *pixels.shape))
    level = cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA)
    glow = cv2.GaussianBlur(level, (0, 0), 3)
    light = np.argwhere(glow >= 0.98 * glow.max()).mean(axis=0)
    outwards = np.indices(level.shape) - light[:, None, None]
    radii = np.hypot(*outwards)

    def rises_by(levels: float, blur: float) -> NDArray[np.bool_]:
        slopes = np.array(np.gradient(cv2.GaussianBlur(level, (0, 0), blur)))
        return np.asarray((slopes * outwards).sum(axis=0) > levels * radii)

    rises = rises_by(_RISING_LEVELS * _SIDE / side, 0.7)
    # A halo rises all the way round its light.
    rings = np.rint(radii).astype(np.intp).ravel()
    rises &= (2 * np.bincount(rings, rises.ravel()) < np.bincount(rings))[rings].reshape(side, side)
    # Noise has edges too, but a blur removes them.
    noise = float(np.median(np.abs(np.diff(np.diff(level, axis=0), axis=1))))
    rises &= rises_by(max(_RISING_LEVELS / 4 * _SIDE / side, noise / 9), 2)
    return bool(rises.mean() > (_CAPTURED_RISING_SHARE if captured else _RISING_SHARE))


def name_shortfall(library: Library, recipe: Recipe, progress: Progress) -> None:
    """Say so if a published collection has fewer files than were published."""
    missing = []
    for kind, (flares, reflective) in _PUBLISHED.items():
        title = COLLECTION_TITLES[kind]
        if not getattr(recipe.flares.weights, kind):
            continue
        if members := library.collections.get(kind):
            counts = [(len(members.lights), flares, "flares")]
            if recipe.flares.reflective:
                counts.append((len(members.reflective), reflective, "reflective flares"))
            if not any(members.lights.values()):
                counts.append((0, flares, "light files"))
            missing += [
                f"{title} has {found:,} of its {published:,} {noun}"
                for found, published, noun in counts
                if found < published
            ]
        elif _is_expected(kind, library, recipe):
            missing.append(f"{title} has 0 of its {flares:,} flares")
    if missing:
        progress.warn(
            f"Files are missing from {library.root}: {'; '.join(missing)}. Unpack the whole "
            "download if your results are to be compared with published ones."
        )


def _is_expected(kind: CollectionKind, library: Library, recipe: Recipe) -> bool:
    """The recipes for Flare7K++ use both of its halves, and so does a folder of that name."""
    halves = {"flare7k", "flare_r"}
    names = (name.lower().replace("++", "pp") for name in (recipe.name, library.root.name))
    return (
        kind in halves
        and bool(halves & library.collections.keys())
        and any(name.startswith("flare7kpp") for name in names)
    )
