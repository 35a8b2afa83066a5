"""Samples of the `lit` haze model: choosing the picture, finding its lamps and adding the fog."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flaresynth.optics.arrays import Floats32, Pixels
from flaresynth.optics.composite import develop
from flaresynth.optics.scattering import PointLights
from flaresynth.recipe.models import Split
from flaresynth.sources.inventory import Photo
from flaresynth.synthesis.choosing import Chooser
from flaresynth.synthesis.effects.chain import DrawnEffects
from flaresynth.synthesis.frame import Frame, Light, SceneFacts
from flaresynth.synthesis.framing import length_unit, picture_of
from flaresynth.synthesis.interface import DEPTH_HASH
from flaresynth.synthesis.lamps import LAMP_FINDER_VERSION, find_lamps, is_night
from flaresynth.synthesis.scenes.pool import framed_lamps
from flaresynth.synthesis.scenes.rendering.view import SceneLamp
from flaresynth.synthesis.synthesizer import Rendered, Synthesizer
from flaresynth.synthesis.tasks.haze.lit.draw import NO_VARIATION, LitRecord, draw_lit
from flaresynth.synthesis.tasks.haze.lit.render import Place, add_fog
from flaresynth.synthesis.tasks.haze.lit.variation import edited, varied
from flaresynth.synthesis.tasks.haze.scene import is_measured, ray_distances

_MOST_LAMPS = 10
_FARTHEST_LAMP = 60  # in metres; a depth model often puts a thin lamp into the sky


class LitHazeSynthesizer(Synthesizer):
    record_types = (LitRecord,)

    def part_versions(self) -> dict[str, int]:
        has_photos = not self.recipe.backgrounds.are_all_scenes
        finder = {"lamp finder": LAMP_FINDER_VERSION} if has_photos else {}
        return super().part_versions() | finder

    def render(
        self, chooser: Chooser, index: int, effects: DrawnEffects, depths: NDArray[Any] | None
    ) -> Rendered:
        record, picture, distance, depth_hash = self._framed(chooser, index)
        photo = chooser.photos[record.background]
        lamps = self._lamps(photo, record, picture, distance)
        place = Place.of(distance)
        record = record.in_place(place.openness)
        if photo.generated is None and self.ask(is_night, chooser, photo, picture):
            effects.leave_out("grade")  # a real night is the target as it is
            record = replace(record, variation=NO_VARIATION)
        lights = [Light(lamp.x, lamp.y, lamp.power, lamp.colour) for lamp in lamps]
        facts = SceneFacts(record.gamma, length_unit(self.recipe), lambda: distance, lights)
        picture = effects.apply_to_pixels("scene", picture, facts)
        target = varied(picture, record.variation, lights)
        sources, patchy = _point_lights(record, lamps), self.recipe.haze.patchy
        image = add_fog(record, target, place, sources, patchy, effects.headroom)
        if effects.has_user_effect("lens"):
            frame = Frame(facts, lambda _: image)
            effects.apply("lens", frame)
            image = np.maximum(frame.image, 0)
        hazy = develop(image, record.gamma, effects.headroom)
        hazy, target = edited(hazy, target, record.variation.editing)
        hazy, target = effects.through_sensor(hazy, target, facts)
        values = {"input": hazy, "target": target, "depth": distance, DEPTH_HASH: depth_hash}
        return Rendered(values, (record,))

    def distances(self, split: Split, index: int) -> NDArray[Any]:
        return self._framed(self.choosers[split], index)[2]

    def _framed(self, chooser: Chooser, index: int) -> tuple[LitRecord, Pixels, Floats32, int]:
        """Return a sample's record, its framed picture, its distances and its depth map's hash."""
        record = draw_lit(self.recipe, chooser, index)
        photo, span = chooser.photos[record.background], (record.fog.near, record.fog.far)
        picture, depth = picture_of(self.view_of(photo, record.framing)), self.assets.depth(photo)
        measured = is_measured(photo, depth)
        distance = ray_distances(depth, record.framing, record.lens, span, picture, measured)
        return record, picture, distance, depth.hash()

    def _lamps(
        self, photo: Photo, record: LitRecord, picture: Pixels, distance: Floats32
    ) -> list[SceneLamp]:
        """Return the brightest lamps that the picture shows. A daytime photo has none."""
        if photo.generated is not None:
            return framed_lamps(self.assets.lamps(photo)[:_MOST_LAMPS], record.framing)
        lamps = []
        for lamp in find_lamps(picture, _MOST_LAMPS):
            (x, y), (red, green, blue) = lamp.xy.tolist(), lamp.colour.tolist()
            far = min(float(distance[max(int(y), 0), max(int(x), 0)]), _FARTHEST_LAMP)
            # The lamp is clipped to white, so only its area tells how strong it is.
            power = (lamp.radius * far / record.lens.focal_length) ** 2
            lamps.append(SceneLamp(x, y, lamp.radius, far, power, (red, green, blue)))
        return lamps


def _point_lights(record: LitRecord, lamps: list[SceneLamp]) -> PointLights:
    x, y, radii, distances, powers = np.reshape([lamp[:5] for lamp in lamps], (-1, 5)).T
    colours = np.reshape([lamp.colour for lamp in lamps], (-1, 3)) * record.variation.cast
    rays, metres = record.lens.rays(np.column_stack([x, y])), distances / record.lens.focal_length
    return PointLights(rays, distances, radii * metres, colours * powers[:, None])
