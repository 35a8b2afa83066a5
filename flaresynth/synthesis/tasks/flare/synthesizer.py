"""Flare samples: drawing one, gathering its assets and rendering it."""

from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from flaresynth.recipe.models import DepthKind, Recipe, Split
from flaresynth.sources.inventory import Inventory
from flaresynth.synthesis.assets import Assets, chosen_flares
from flaresynth.synthesis.choosing import Chooser
from flaresynth.synthesis.effects.chain import DrawnEffects
from flaresynth.synthesis.flares.copies import Copy
from flaresynth.synthesis.flares.painting import recoloured
from flaresynth.synthesis.flares.prepared import PreparedFlare
from flaresynth.synthesis.framing import View, picture_of
from flaresynth.synthesis.lamps import LAMP_FINDER_VERSION, is_night, own_glow
from flaresynth.synthesis.scenes.pool import framed_lamps
from flaresynth.synthesis.synthesizer import Rendered, Synthesizer
from flaresynth.synthesis.tasks.flare.draw import FlareRecord, draw_flare
from flaresynth.synthesis.tasks.flare.lights import MeasuredLights, measure_lights, visible_lights
from flaresynth.synthesis.tasks.flare.own_lamps import MOST_LAMPS, copies_by_brightness, has_lamps
from flaresynth.synthesis.tasks.flare.regions import region_mask
from flaresynth.synthesis.tasks.flare.render import FlareRenderer
from flaresynth.synthesis.tasks.flare.scene_lights import MOST_SCENE_LIGHTS, light_scene_lamps

# Lamps come and go during a drive, so one frame with none says little about its clip.
_FRAMES_SEARCHED_FOR_LAMPS = 16


class FlareSynthesizer(Synthesizer):
    record_types = (FlareRecord, MeasuredLights)

    def __init__(
        self, recipe: Recipe, inventory: Inventory, assets: Assets, depth_kind: DepthKind | None
    ) -> None:
        super().__init__(recipe, inventory, assets, depth_kind)
        self.renderer = FlareRenderer(recipe)

    @property
    def most_lights(self) -> int:
        lights = self.recipe.lights
        in_photos = MOST_LAMPS if lights.on_lamps and lights.by_brightness else lights.count[1]
        return max(in_photos, MOST_SCENE_LIGHTS if self.recipe.backgrounds.generate else 0)

    def part_versions(self) -> dict[str, int]:
        finder = {"lamp finder": LAMP_FINDER_VERSION} if self.recipe.lights.on_lamps else {}
        return super().part_versions() | finder

    def render(
        self, chooser: Chooser, index: int, effects: DrawnEffects, depths: NDArray[Any] | None
    ) -> Rendered:
        recipe, renderer = self.recipe, self.renderer
        record = draw_flare(recipe, chooser, index)
        photo = chooser.photos[record.choice.background]
        flare, ghosts = chosen_flares(self.assets, chooser, record.choice)
        assert flare
        view = self.view_of(photo, record.framing)
        law, where = recipe.lights.law_plugin, f"on {chooser.split} sample {index}"
        lamps = framed_lamps(self.assets.lamps(photo), record.framing)
        if lamps and not chooser.stage(index, "as photo").chance(recipe.lights.scenes_as_photos):
            with law.naming_errors(where):
                record, measured = light_scene_lamps(
                    recipe, chooser, index, record, lamps, renderer.painter, flare
                )
            placed = renderer.light_points(record, flare)
        else:
            if recipe.storage.own_glow and not lamps:
                record = replace(record, own_glow=own_glow(view[0]))
            if copies := self._copies_on_lamps(record, chooser, view, flare):
                record = replace(record, copies=copies)
                effects.leave_out("grade")  # a photo with lamps shows a night already
            elif record.blue:
                blue = (recoloured(copy, flare, record.blue) for copy in record.copies)
                record = replace(record, copies=tuple(blue))
            # An added light stands still in a clip, and keeps its distance while the scene goes by.
            behind = photo if copies else chooser.reference(photo)
            kind = "distance" if lamps and not recipe.draws_depth else self.depth_kind
            depth = self.assets.depth(behind) if depths is None and kind else depths
            with law.naming_errors(where):
                placed = renderer.light_points(record, flare)
                measured = measure_lights(recipe, record, placed, depth, kind)
        facts = replace(
            self.scene_facts(photo, record.framing, record.gamma),
            lights=visible_lights(recipe, record, measured, flare),
        )
        layers = renderer.render(record, view, flare, ghosts, effects, facts)
        values: dict[str, Any] = dict(zip(("input", "target", "flare"), layers, strict=True))
        if "mask" in self.arrays:
            values["mask"] = region_mask(layers[2], renderer.light)
        return Rendered(values, (record, measured), placed, renderer.relightings(record.gamma))

    def _copies_on_lamps(
        self, record: FlareRecord, chooser: Chooser, view: View, flare: PreparedFlare
    ) -> tuple[Copy, ...]:
        """Return the copies on the photo's own lamps, or none if this sample adds its lights."""
        if not (record.on_lamps and self.recipe.lights.by_brightness):
            return self.renderer.copies_on_lamps(record, view, flare)
        photo, picture = chooser.photos[record.choice.background], picture_of(view)
        if not self.ask(is_night, chooser, photo, picture):
            return ()
        if not self.ask(has_lamps, chooser, photo, picture, _FRAMES_SEARCHED_FOR_LAMPS):
            return ()
        return copies_by_brightness(picture, record.copies[0], flare, self.renderer.painter)

    def distances(self, split: Split, index: int) -> NDArray[Any] | None:
        chooser = self.choosers[split]
        if self.depth_kind is None and not self.is_scene(chooser, index):
            return None
        framing = draw_flare(self.recipe, chooser, index).framing
        return framing.distances(self.depth_of(chooser, index), self.recipe.depth.far_ratio)
