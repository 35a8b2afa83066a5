"""A sample's geometry: how far each pixel is, and where its lamps stand."""

import math
from dataclasses import dataclass, replace

import numpy as np

from flaresynth.depth.maps import DepthMap
from flaresynth.optics.arrays import Floats, Floats32, Pixels
from flaresynth.optics.edges import snap_to_edges
from flaresynth.optics.pinhole import Pinhole
from flaresynth.optics.scattering import PointLights
from flaresynth.optics.spreading import enlarged
from flaresynth.recipe.haze import Lamps
from flaresynth.sources.inventory import Photo
from flaresynth.synthesis.distances import inverse_metres, is_in_metres, relative_nearness
from flaresynth.synthesis.framing import Framing
from flaresynth.synthesis.lighting import smooth_noise
from flaresynth.synthesis.scenes.rendering.view import SceneLamp
from flaresynth.synthesis.tasks.haze.draw import DrawnLamp, HazeRecord

MOST_OWN_LAMPS = 16
_LARGEST_LAMP = 0.02  # radius, as a fraction of the short side
_SNAP_CELLS = 7  # how far a model's edge may lie from the true one, in pixels of its map
_SNAP_SIDE = 384


@dataclass(frozen=True)
class Scene:
    distance: Floats32
    """The H × W distances along each pixel's ray, in metres."""
    lamps: PointLights
    xy: Floats
    is_lit: bool = False
    """Whether the picture shows the lamps and their light already, as a generated scene does."""


def with_own_lamps(
    record: HazeRecord, scene: Scene, own: list[SceneLamp]
) -> tuple[HazeRecord, Scene]:
    """Give the record and the scene the brightest lamps of a generated scene."""
    own, lens = own[:MOST_OWN_LAMPS], record.lens
    xy = np.array([(lamp.x, lamp.y) for lamp in own])
    distances = np.array([lamp.distance for lamp in own])
    radii = distances * [max(lamp.radius, 0.5) / lens.focal_length for lamp in own]
    # A scene's powers leave out the 1/π of a matt surface, which the fog's model has.
    lamps = tuple(
        DrawnLamp((), 1, radius, math.pi * lamp.power, lamp.colour)
        for lamp, radius in zip(own, radii.tolist(), strict=True)
    )
    intensities = np.array([np.multiply(lamp.colour, lamp.power) for lamp in lamps])
    lights = PointLights(lens.rays(xy), distances, radii, intensities)
    return replace(record, lamps=lamps), Scene(scene.distance, lights, xy, is_lit=True)


def build_scene(
    record: HazeRecord, settings: Lamps, depth: DepthMap, photo: Pixels, measured: bool
) -> Scene:
    """Return the sample's distances in metres, and place its lamps."""
    span = record.fog.near, record.fog.far
    distance = ray_distances(depth, record.framing, record.lens, span, photo, measured)
    return Scene(distance, *_placed(record, settings, distance))


def ray_distances(
    depth: DepthMap,
    framing: Framing,
    lens: Pinhole,
    span: tuple[float, float],
    photo: Pixels,
    measured: bool,
) -> Floats32:
    """Return the metres along each pixel's ray. A map with no unit is stretched over `span`.

    Depth edges are moved onto the photo's edges, unless the depth is `measured`: such a map has
    correct edges already, and thin objects that must be kept.
    """
    near, far = span
    if is_in_metres(depth):
        inverse = inverse_metres(depth, framing)
    else:
        inverse = 1 / far + relative_nearness(depth, framing) * (1 / near - 1 / far)
    radius = max(2, round(_SNAP_CELLS * min(framing.scaled) / _SNAP_SIDE))
    distance = 1 / inverse if measured else np.exp(snap_to_edges(-np.log(inverse), photo, radius))
    x, y = (np.square(tangents, dtype=np.float32) for tangents in lens.tangents())
    distance *= np.sqrt(1 + x + y[:, None])
    return np.asarray(distance)


def is_measured(photo: Photo, depth: DepthMap) -> bool:
    """Tell whether the depth is a scene's own or a file of distances, and so not an estimate."""
    return photo.generated is not None or (photo.depth is not None and depth.kind == "distance")


def fog_transmission(distance: Floats32, density: float, patchy: float, seed: int) -> Floats32:
    """Return the fraction of each surface's light that passes through the uneven fog."""
    patches = 1 + patchy * np.tanh(smooth_noise(seed))
    thickness = enlarged((-density * patches).astype(np.float32), distance)
    thickness *= distance
    return np.asarray(np.exp(np.maximum(thickness, -30, out=thickness), out=thickness))


def _placed(record: HazeRecord, settings: Lamps, distance: Floats32) -> tuple[PointLights, Floats]:
    lens, lamps = record.lens, record.lamps
    places = [max(lamp.places, key=lambda xy: distance[xy[::-1]]) for lamp in lamps]
    behind = np.array([distance[y, x] for x, y in places], np.float64)
    distances = np.minimum(behind, settings.farthest / settings.distance[1]) * [
        lamp.share for lamp in lamps
    ]
    largest = distances * _LARGEST_LAMP * min(lens.size) / lens.focal_length
    radii = np.minimum([lamp.radius for lamp in lamps], largest)
    intensities = np.reshape([np.multiply(lamp.colour, lamp.power) for lamp in lamps], (-1, 3))
    xy = np.array(places, np.float64).reshape(-1, 2)
    return PointLights(lens.rays(xy), distances, radii, intensities), xy
