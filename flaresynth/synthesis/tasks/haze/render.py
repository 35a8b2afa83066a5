"""From a haze record and its scene to pixels. Nothing here is random."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from flaresynth.optics import spreading
from flaresynth.optics.arrays import Floats, Floats32, LinearImage, Pixels
from flaresynth.optics.composite import Relighting, develop, undeveloping_table
from flaresynth.optics.gamma import decoding_table
from flaresynth.optics.scattering import PointLights, halo_tables, light_scene
from flaresynth.recipe.models import Recipe
from flaresynth.synthesis.effects.chain import DrawnEffects
from flaresynth.synthesis.flares.painting import FlarePainter
from flaresynth.synthesis.flares.prepared import PreparedFlare
from flaresynth.synthesis.frame import Frame, SceneFacts
from flaresynth.synthesis.lamps import Lamp
from flaresynth.synthesis.tasks.haze.draw import HazeRecord
from flaresynth.synthesis.tasks.haze.scene import Scene, fog_transmission

_LUMA = np.array([0.299, 0.587, 0.114])
_METERED_SIDE, _BLOOM_SIDE, _GLOW_SIDE = 40, 160, 64
_GLOWING_FROM = 0.8  # a pixel glows if its brightest encoded channel is above this
# A bright area above this fraction of the frame is sky or a wall, so the total glow stops growing.
_GLOWING_SHARE = 0.04
_OWN_LAMP_PEAKS = (1 + 49 * np.linspace(0, 1, 256) ** 40).astype(np.float32)
_OWN_LAMP_GLOW = 3
_MAX_RADIANCE = 300  # times white; a lamp's disc would otherwise bloom over the whole frame


@dataclass(frozen=True)
class _Lighting:
    lamps: PointLights
    halos: Floats32
    ambient: Floats
    airlight: Floats

    def times(self, gain: float) -> "_Lighting":
        lamps = replace(self.lamps, intensities=gain * self.lamps.intensities)
        return _Lighting(lamps, self.halos, gain * self.ambient, gain * self.airlight)


@dataclass(frozen=True)
class _Surfaces:
    reflectance: LinearImage
    distance: Floats32
    transmission: Floats32
    tangents: tuple[Floats, Floats]

    def every(self, step: int) -> "_Surfaces":
        some = np.s_[step // 2 :: step]
        planes = (self.reflectance, self.distance, self.transmission)
        reflectance, distance, transmission = (plane[some, some] for plane in planes)
        x, y = self.tangents
        return _Surfaces(reflectance, distance, transmission, (x[some], y[some]))

    def black(self) -> "_Surfaces":
        return replace(self, reflectance=np.zeros(self.reflectance.shape, np.float32))

    def lit(self, lighting: _Lighting, density: float) -> LinearImage:
        return light_scene(
            self.reflectance.reshape(len(self.distance), -1),
            self.distance,
            self.transmission if density else np.ones_like(self.distance),
            self.tangents,
            lighting.lamps,
            density,
            lighting.halos,
            lighting.ambient,
            lighting.airlight,
        ).reshape(self.reflectance.shape)


class HazeRenderer:
    def __init__(self, recipe: Recipe) -> None:
        self._haze, self._painter = recipe.haze, FlarePainter(recipe)

    def render(
        self,
        record: HazeRecord,
        scene: Scene,
        photo: Pixels,
        flare: PreparedFlare | None,
        ghosts: PreparedFlare | None,
        effects: DrawnEffects,
        facts: SceneFacts,
        own_lamps: bool,
    ) -> tuple[Pixels, Pixels, Callable[[], Relighting]]:
        """Return the input, the target, and a way to get the change that fog with no lamps made.

        With `own_lamps`, the photo's white spots are lamps.
        """
        table = decoding_table(record.gamma).astype(np.float32)
        if scene.is_lit:  # with no fog, developing it then gives the same picture back
            table = undeveloping_table(record.gamma, effects.headroom)
        linear = cv2.LUT(photo, table)
        fog = record.fog
        transmission = fog_transmission(scene.distance, fog.density, self._haze.patchy, fog.seed)
        own_lamps = own_lamps or scene.is_lit
        if own_lamps:  # real lamps are far brighter than white, so they shine through the fog
            peak = cv2.LUT(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), _OWN_LAMP_PEAKS)
            transmission = np.minimum(transmission * peak, 1, dtype=np.float32)
        surfaces = _Surfaces(
            np.asarray(linear, np.float32),
            scene.distance,
            transmission,
            record.lens.tangents(),
        )
        lighting = _metered(record, scene, surfaces, effects.headroom)
        if scene.is_lit:  # only the fog is still to be lit
            image = surfaces.black().lit(lighting, record.fog.density)
            image += surfaces.reflectance * transmission[..., None]
        else:
            image = surfaces.lit(lighting, record.fog.density)
        glow = _glow(record, photo, image, scene.distance)
        if own_lamps and glow is not None:
            glow *= _OWN_LAMP_GLOW
        seen = _add_discs(image, record, scene, lighting, record.fog.density)
        _add_spread(image, glow, record.spread.bloom)
        if flare:
            self._add_flare(image, record, seen, flare, ghosts)
        if record.spread.motion_length:
            line = spreading.motion_kernel(record.spread.motion_length, record.spread.motion_angle)
            image = spreading.convolved(image, line)
        if record.black:
            image -= np.float32(record.black) * np.percentile(
                image[::8, ::8], 1, axis=(0, 1)
            ).astype(np.float32)
        # Without lamps the photo is shown as it is, and has been through a tone curve already.
        headroom = effects.headroom if record.lamps else 1
        if effects.has_user_effect("lens"):
            frame = Frame(facts, lambda _: np.maximum(image, 0))
            effects.apply("lens", frame)
            image = np.maximum(frame.image, 0)
        target = photo
        if self._haze.target == "night" and not scene.is_lit:
            night = surfaces.lit(lighting, 0)
            _add_discs(night, record, scene, lighting, 0)
            target = develop(night, record.gamma, headroom)

        def relighting() -> Relighting:
            added = cv2.merge([transmission] * 3) * surfaces.reflectance
            return Relighting(np.subtract(image, added, out=added), transmission, record.gamma)

        hazy = develop(image, record.gamma, headroom)
        return *effects.through_sensor(hazy, target, facts), relighting

    def _add_flare(
        self,
        image: LinearImage,
        record: HazeRecord,
        seen: list[tuple[float, Lamp]],
        flare: PreparedFlare,
        ghosts: PreparedFlare | None,
    ) -> None:
        brightest = sorted(seen, key=lambda each: -each[0])
        copies = [
            (self._painter.onto(lamp, copy, flare), record.intensity * flux / brightest[0][0])
            for copy, (flux, lamp) in zip(record.copies, brightest, strict=False)
        ]
        self._painter.paint(
            copies,
            flare,
            ghosts,
            gamma=record.gamma,
            mirror=record.mirror,
            lens=record.lens,
            flare_frame=image.reshape(len(image), -1),
            light_frame=None,
        )


def _metered(record: HazeRecord, scene: Scene, surfaces: _Surfaces, headroom: float) -> _Lighting:
    """Return the lighting, scaled so that the image has the drawn level. It meters a few pixels."""
    fog, lamps = record.fog, scene.lamps
    few = surfaces.every(max(1, min(record.lens.size) // _METERED_SIDE))
    halos = halo_tables(lamps, fog.density, fog.anisotropy)
    if scene.is_lit or not record.lamps:
        bright = np.minimum(2 * few.reflectance.mean(axis=(0, 1), dtype=np.float64), 1)
        own = _Lighting(lamps, halos, np.ones(3), fog.airlight * bright)
        if not scene.is_lit:
            return own
        # The target fixes the exposure, so halos that would wash the frame out are dimmed instead.
        alone = replace(own, airlight=np.zeros(3))
        veil = float(np.median((few.black().lit(alone, fog.density) * _LUMA).sum(axis=2)))
        dimmed = own.times(min(record.level**record.gamma / max(veil, 1e-9), 1))
        return replace(own, lamps=dimmed.lamps)
    white = replace(few, reflectance=np.ones(few.reflectance.shape, np.float32))
    direct = white.lit(_Lighting(lamps, halos, np.zeros(3), np.zeros(3)), 0)
    # Average the square roots, because the few pixels beside a lamp would dominate a plain mean.
    usual = np.sqrt(direct).mean(axis=(0, 1), dtype=np.float64) ** 2
    lighting = _Lighting(lamps, halos, fog.ambient * usual, fog.airlight * usual)
    luma = (few.lit(lighting, fog.density) ** (1 / record.gamma) * _LUMA).sum(axis=2)
    median = max(np.median(luma), luma.mean() / 2, 1e-6) ** record.gamma
    shown = record.level**record.gamma
    return lighting.times(shown / (1 - shown * (1 - 1 / headroom)) / median)


def _add_discs(
    image: LinearImage, record: HazeRecord, scene: Scene, lighting: _Lighting, density: float
) -> list[tuple[float, Lamp]]:
    """Paint each lamp's disc, and return each lamp with the light that reaches the lens from it."""
    seen, lamps = [], lighting.lamps
    for xy, distance, radius, intensity in zip(
        scene.xy, lamps.distances, lamps.radii, lamps.intensities, strict=True
    ):
        pixels = record.lens.focal_length * radius / distance
        (x, y), reach = xy.astype(int), math.ceil(pixels) + 1
        box = np.s_[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1]
        rows, columns = np.indices(image[box].shape[:2])
        away = np.hypot(columns - min(x, reach), rows - min(y, reach))
        cover = np.clip(pixels + 0.5 - away, 0, 1) * (scene.distance[box] > distance)
        radiance = intensity.max() * math.exp(-density * distance) / (math.pi * radius**2)
        colour = intensity / intensity.max()
        if scene.is_lit:  # the picture shows the lamp, whose own surface would hide this disc
            seen.append((max(radiance * math.pi * pixels**2, 1e-30), Lamp(xy, pixels, colour)))
            continue
        image[box] += cover[..., None] ** record.gamma * min(radiance, _MAX_RADIANCE) * colour
        seen.append((max(radiance * cover.sum(), 1e-30), Lamp(xy, pixels, colour)))
    return seen


def _glow(
    record: HazeRecord, photo: Pixels, image: LinearImage, distance: Floats32
) -> LinearImage | None:
    """Return the glow around the photo's own lights at low resolution, or None if there is none."""
    spread, thickness = record.spread, record.fog.density * float(np.median(distance[::8, ::8]))
    if not (spread.glow and thickness):
        return None
    step = max(1, min(photo.shape[:2]) // (3 * _GLOW_SIDE))
    red, green, blue = cv2.split(np.ascontiguousarray(photo[::step, ::step]))
    peak = np.maximum(np.maximum(red, green), blue) / np.float32(255)
    mask: Floats32 = np.clip((peak - _GLOWING_FROM) / (1 - _GLOWING_FROM), 0, 1)
    sources = spreading.shrunk(image[::step, ::step] * mask[..., None], _GLOW_SIDE)
    radius = max(1, round(spread.glow_radius * min(sources.shape[:2])))
    gain = spread.glow * (1 - math.exp(-thickness)) / max(1, float(mask.mean()) / _GLOWING_SHARE)
    weights = spreading.glow_kernel(radius, thickness, spread.glow_forward)
    return spreading.convolved(sources, np.float32(gain) * weights)


def _add_spread(image: LinearImage, glow: LinearImage | None, bloom: float) -> None:
    spread = np.zeros((*spreading.shrunk_size(image, _BLOOM_SIDE)[::-1], 3), np.float32)
    if bloom and image.max() > 1:
        flat = image.reshape(len(image), -1)
        excess = cv2.threshold(flat - 1, 0, 0, cv2.THRESH_TOZERO)[1].reshape(image.shape)
        spread += np.float32(bloom) * spreading.bloom(
            spreading.shrunk(excess.astype(np.float32, copy=False), _BLOOM_SIDE)
        )
    if glow is not None:
        spread += spreading.enlarged(glow, spread)
    image += spreading.enlarged(spread, image)
