"""Puts fog into a lit picture: I = J·t + L·(1 − t), in linear light. Nothing here is random.

J is the picture and t the transmission. L is the fog's own light, averaged along each ray. L is
smooth, so it is computed on a small grid, while t keeps every edge of the depth.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from flaresynth.optics import spreading
from flaresynth.optics.arrays import Floats32, LinearImage, LinearRows, Pixels, kernel
from flaresynth.optics.composite import undeveloping_table
from flaresynth.optics.scattering import PointLights, quick_halos
from flaresynth.synthesis.lighting import smooth_noise
from flaresynth.synthesis.tasks.haze.colours import DISPLAY_GAMMA
from flaresynth.synthesis.tasks.haze.lit.draw import LitRecord
from flaresynth.synthesis.tasks.haze.scene import fog_transmission

_GRID_SIDES = 40, 96  # the range of the grid's short side, which is a quarter of the picture's
_FARTHEST_TYPICAL = 100  # in metres, so that the sky does not decide the typical distance
_ROOM_AND_STREET = 6, 11  # typical distances, in metres
_MAX_HALO = 60  # as a multiple of the halos' typical brightness
_GLOW, _MAX_EXCESS = 1.5, 3  # the limit keeps a white wall from glowing like many lamps
# A lamp is far brighter than the white that a picture shows, so more of it gets through the fog.
_LAMP_GAINS = (1 + 15 * np.linspace(0, 1, 256) ** 80).astype(np.float32)


@dataclass(frozen=True)
class Place:
    """The distances in a picture, and the kind of place that they suggest."""

    distance: Floats32
    """The H × W distances along each pixel's ray, in metres."""
    typical: float
    """Their geometric mean."""

    @classmethod
    def of(cls, distance: Floats32) -> "Place":
        step = max(1, min(distance.shape) // 40)
        few = np.minimum(distance[::step, ::step], _FARTHEST_TYPICAL)
        return cls(distance, float(np.exp(np.log(few).mean())))

    @property
    def openness(self) -> float:
        """A value from 0 for a room to 1 for the open air."""
        return float(np.interp(self.typical, _ROOM_AND_STREET, (0, 1)))


def add_fog(
    record: LitRecord,
    picture: Pixels,
    place: Place,
    lamps: PointLights,
    patchy: float,
    headroom: float,
) -> LinearImage:
    """Return the linear light that reaches the camera. `lamps` are those that the picture shows."""
    density = record.fog.thickness / place.typical
    light = np.asarray(cv2.LUT(picture, undeveloping_table(record.gamma, headroom)), np.float32)
    if not density:
        return light
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    lamp_gains = np.asarray(cv2.LUT(grey, _LAMP_GAINS), np.float32)
    air = _fog_light(record, light, lamp_gains, place, lamps, density)
    in_fog = np.maximum(place.distance - np.float32(record.fog.gap * place.typical), 0)
    through = fog_transmission(in_fog, density, patchy, record.fog.seed)
    rows = len(light), -1
    _mix(light.reshape(rows), lamp_gains, through, spreading.enlarged(air, light).reshape(rows))
    return light


def _fog_light(
    record: LitRecord,
    light: LinearImage,
    lamp_gains: Floats32,
    place: Place,
    lamps: PointLights,
    density: float,
) -> LinearImage:
    """Return L on the small grid."""
    side = int(np.clip(min(light.shape[:2]) // 4, *_GRID_SIDES))
    fog, small = record.fog, spreading.shrunk(light, side)
    # Lamps are left out of the mean, since how bright they are depends on the tone curve.
    surfaces = np.minimum(small, 1)
    air = _diffuse_light(surfaces, fog.greyness)
    halos = _halos(record, lamps, place, density, small.shape[1::-1])
    if halos is not None:
        air += np.float32(fog.halos) * (halos - air)
    air *= np.float32(fog.brightness * surfaces.mean())
    unevenness = np.exp(fog.uneven * smooth_noise(fog.seed + 1) - fog.uneven**2 / 2)
    air *= spreading.enlarged(unevenness.astype(np.float32), air)[..., None]
    # Drops scatter mostly forwards, so each bright spot also has a narrow glow.
    excess = np.minimum(spreading.shrunk(lamp_gains, side) - 1, _MAX_EXCESS)
    colours = np.asarray(cv2.blur(surfaces, (5, 5))) + np.float32(1e-6)
    spots = colours * (excess / colours.max(axis=2))[..., None]
    air += np.float32(_GLOW * fog.halos) * spreading.bloom(spots)
    air *= np.exp(np.float32(fog.blue) * np.array([-0.5, 0, 0.5], np.float32))
    return air


def _diffuse_light(surfaces: LinearImage, greyness: float) -> LinearImage:
    """Return light that was scattered many times: a wide blur of the picture, with a mean of 1."""
    coarse = spreading.shrunk(surfaces, 16) + np.float32(1e-6)
    sigma = 0.15 * min(coarse.shape[:2])
    air = np.asarray(cv2.GaussianBlur(coarse, (0, 0), sigma)) + coarse.mean(axis=(0, 1))
    air += np.float32(greyness) * (air.mean(axis=2, keepdims=True) - air)
    return spreading.enlarged(air / air.mean(), surfaces)


def _halos(
    record: LitRecord, lamps: PointLights, place: Place, density: float, size: tuple[int, int]
) -> LinearImage | None:
    """Return the lamps' light in the fog, scaled to be typically 1, or None with no lamps."""
    lamps = _with_unseen_lamps(record, lamps, place.typical)
    if not len(lamps.rays):
        return None
    # At an edge the far side decides, because the near side shows little fog.
    nearest = cv2.resize(place.distance, size, interpolation=cv2.INTER_NEAREST_EXACT)
    far = np.asarray(cv2.dilate(nearest, np.ones((3, 3), np.uint8)), np.float32)
    x, y = (
        cv2.resize(tangents[None], (side, 1))[0]
        for tangents, side in zip(record.lens.tangents(), size, strict=True)
    )
    # A halo's peak must be wider than a cell of the grid, or it would flicker between cells.
    cell = record.lens.size[0] / size[0] / record.lens.focal_length
    radii = np.maximum(lamps.radii, cell * lamps.distances)
    # A halo must show its lamp's colour at whatever gamma the fog is added.
    powers = lamps.intensities.max(axis=1, keepdims=True)
    colours = (lamps.intensities / np.maximum(powers, 1e-30)) ** (record.gamma / DISPLAY_GAMMA)
    lamps = replace(lamps, radii=radii, intensities=powers * colours)
    halos = quick_halos(lamps, density, (x, y), far)
    halos /= -np.expm1(np.float32(-density) * far)[..., None]
    # Average the square roots, because the few cells beside a lamp would dominate a plain mean.
    typical = np.sqrt(halos.mean(axis=2)).mean() ** 2
    return np.minimum(halos / typical, _MAX_HALO) if typical > 1e-30 else None


def _with_unseen_lamps(record: LitRecord, seen: PointLights, typical: float) -> PointLights:
    if not record.unseen_lamps:
        return seen
    unseen, lens = record.unseen_lamps, record.lens
    at_camera = (seen.intensities.mean(axis=1) / seen.distances**2).sum() or 1
    distances = typical * np.array([lamp.distance for lamp in unseen])
    colours = np.array([np.multiply(lamp.colour, lamp.strength) for lamp in unseen])
    return PointLights(
        np.vstack([seen.rays, lens.rays(np.array([lamp.xy for lamp in unseen]) * lens.size)]),
        np.r_[seen.distances, distances],
        np.r_[seen.radii, np.zeros(len(unseen))],
        np.vstack([seen.intensities, at_camera * colours * distances[:, None] ** 2]),
    )


@kernel
def _mix(light: LinearRows, lamp_gains: Floats32, through: Floats32, air: LinearRows) -> None:
    one = np.float32(1)
    for y in range(len(light)):
        row, fog = light[y], air[y]
        for x in range(through.shape[1]):
            t = through[y, x]
            kept = min(t * lamp_gains[y, x], one)
            for c in range(3):
                at = np.uint64(3 * x + c)
                row[at] = row[at] * kept + fog[at] * (one - t)
