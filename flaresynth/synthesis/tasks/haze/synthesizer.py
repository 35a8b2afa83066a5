"""Physical haze samples: drawing one, building its scene and rendering it."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from flaresynth.optics.arrays import Floats, Pixels
from flaresynth.recipe.models import DepthKind, Recipe, Split
from flaresynth.sources.inventory import Inventory
from flaresynth.synthesis.assets import Assets, chosen_flares
from flaresynth.synthesis.choosing import Chooser
from flaresynth.synthesis.effects.chain import DrawnEffects
from flaresynth.synthesis.frame import Light, SceneFacts
from flaresynth.synthesis.framing import length_unit, picture_of
from flaresynth.synthesis.interface import DEPTH_HASH
from flaresynth.synthesis.lamps import LAMP_FINDER_VERSION, is_night
from flaresynth.synthesis.records import NUMBER, PER_LIGHT, XY, Stored
from flaresynth.synthesis.scenes.pool import framed_lamps
from flaresynth.synthesis.synthesizer import Rendered, Synthesizer
from flaresynth.synthesis.tasks.haze.draw import HazeRecord, draw_haze
from flaresynth.synthesis.tasks.haze.render import HazeRenderer
from flaresynth.synthesis.tasks.haze.scene import (
    MOST_OWN_LAMPS,
    Scene,
    build_scene,
    is_measured,
    with_own_lamps,
)


@dataclass(frozen=True)
class PlacedLamp:
    xy: Annotated[Floats, Stored(axes=XY)]
    depth: Annotated[float, NUMBER]
    angle: Annotated[float, NUMBER]
    radius: Annotated[float, NUMBER]


@dataclass(frozen=True)
class PlacedLamps:
    lamps: Annotated[tuple[PlacedLamp, ...], PER_LIGHT]

    @classmethod
    def of(cls, scene: Scene) -> "PlacedLamps":
        lamps = scene.lamps
        rows = zip(scene.xy, lamps.distances, np.arccos(lamps.rays[:, 2]), lamps.radii, strict=True)
        return cls(tuple(PlacedLamp(*row) for row in rows))


def _lamp_corners(record: HazeRecord, scene: Scene) -> list[Floats]:
    """Return the top left and the bottom right pixel of each lamp's disc."""
    radii = record.lens.focal_length * scene.lamps.radii / scene.lamps.distances
    corners = scene.xy[:, None] + radii[:, None, None] * [[-1], [1]]
    return list(corners.clip(0, np.subtract(record.lens.size, 1)))


class HazeSynthesizer(Synthesizer):
    record_types = (HazeRecord, PlacedLamps)

    def __init__(
        self, recipe: Recipe, inventory: Inventory, assets: Assets, depth_kind: DepthKind | None
    ) -> None:
        super().__init__(recipe, inventory, assets, depth_kind)
        self._renderer = HazeRenderer(recipe)

    @property
    def most_lights(self) -> int:
        return max(
            MOST_OWN_LAMPS if self.recipe.backgrounds.generate else 1,
            self.recipe.haze.lamps.count[1],
        )

    def part_versions(self) -> dict[str, int]:
        keeps_own_light = not self.recipe.haze.lamps.count[0]
        finder = {"lamp finder": LAMP_FINDER_VERSION} if keeps_own_light else {}
        return super().part_versions() | finder

    def render(
        self, chooser: Chooser, index: int, effects: DrawnEffects, depths: NDArray[Any] | None
    ) -> Rendered:
        record, scene, picture, depth_hash = self._build(chooser, index)
        lights = [
            Light(x, y, lamp.power, lamp.colour)
            for (x, y), lamp in zip(scene.xy.tolist(), record.lamps, strict=True)
        ]
        facts = SceneFacts(record.gamma, length_unit(self.recipe), lambda: scene.distance, lights)
        picture = effects.apply_to_pixels("scene", picture, facts)
        flares = chosen_flares(self.assets, chooser, record.choice)
        photo = chooser.photos[record.choice.background]
        own_lamps = not record.lamps and self.ask(is_night, chooser, photo, picture)
        hazy, target, relighting = self._renderer.render(
            record, scene, picture, *flares, effects, facts, own_lamps
        )
        values = {"input": hazy, "target": target, "depth": scene.distance, DEPTH_HASH: depth_hash}
        records = record, PlacedLamps.of(scene)
        return Rendered(values, records, _lamp_corners(record, scene), {"input": relighting})

    def distances(self, split: Split, index: int) -> NDArray[Any]:
        return self._build(self.choosers[split], index)[1].distance

    def _build(self, chooser: Chooser, index: int) -> tuple[HazeRecord, Scene, Pixels, int]:
        """Return a sample's record, its geometry, its framed photo and the hash of its depth."""
        record = draw_haze(self.recipe, chooser, index)
        photo = chooser.photos[record.choice.background]
        picture, depth = picture_of(self.view_of(photo, record.framing)), self.assets.depth(photo)
        own_lamps = framed_lamps(self.assets.lamps(photo), record.framing)
        measured = is_measured(photo, depth)
        scene = build_scene(record, self.recipe.haze.lamps, depth, picture, measured)
        if own_lamps:
            record, scene = with_own_lamps(record, scene, own_lamps)
        return record, scene, picture, depth.hash()
