"""The renderer's inputs for one image in memory: its pixels, its depth and the flares."""

import functools
from dataclasses import dataclass
from typing import Any

from flaresynth.depth.maps import DepthMap
from flaresynth.execution.machines import open_runner
from flaresynth.optics.arrays import Pixels
from flaresynth.pipeline.inputs import generated_flares, survey_inputs
from flaresynth.recipe.backgrounds import Backgrounds
from flaresynth.recipe.flare import Flares
from flaresynth.recipe.models import Depth, Recipe, Splits
from flaresynth.sources.cache import Cache
from flaresynth.sources.folder import Folder
from flaresynth.sources.images import Box, reduced
from flaresynth.sources.inventory import Collection, File, Flare, Inventory, Photo
from flaresynth.sources.survey.flares import generated_collection
from flaresynth.synthesis.assets import CachedAssets, prepare_flare
from flaresynth.synthesis.flares.prepared import PreparedFlare
from flaresynth.synthesis.scenes.rendering.view import SceneLamp
from flaresynth.synthesis.synthesizer import Synthesizer

DEFAULT_FLARE_COUNT = 64
_FLARES_KEPT = 128  # about 100 MB


@dataclass(frozen=True)
class FlareSource:
    """The flares that a sample chooses from. Each is prepared when it is first chosen."""

    collections: list[Collection]
    folder: Folder | None = None
    given: PreparedFlare | None = None

    @classmethod
    def of_recipe(cls, recipe: Recipe) -> "FlareSource":
        """Return the recipe's library or generated flares. If it names neither, generate some."""
        if not recipe.needs_flares:
            return cls([])
        if recipe.flares.path:
            photos = {"backgrounds": Backgrounds(builtin=True), "depth": Depth(model=None)}
            with open_runner(None, "cpu", None, progress=False) as runner:
                alone = recipe.model_copy(update={**photos, "splits": Splits(train=1)})
                inventory, folders = survey_inputs(alone, runner)
            return cls(inventory.collections, folders["flares"])
        count = recipe.flares.generated or DEFAULT_FLARE_COUNT
        recipe = recipe.with_keys(flares={"generate": count})
        return cls([generated_collection(*generated_flares(recipe), recipe)])

    @classmethod
    def of_pixels(cls, flare: Pixels, light: Pixels | None, recipe: Recipe) -> "FlareSource":
        light_file = None if light is None else File(**described(light))
        flares = [Flare(**described(flare), light=light_file)]
        collection = Collection(kind="other", licence=None, weight=1, flares=flares, reflective=[])
        return cls([collection], given=prepare_flare(flare, light, recipe))


@functools.lru_cache(maxsize=_FLARES_KEPT)
def _prepared(
    flare: Flare, reflective: bool, folder: Folder | None, settings: Flares, size: tuple[int, int]
) -> PreparedFlare:
    """Return a flare through the disk cache, which spares new DataLoader workers the making."""
    recipe = Recipe(flares=settings, size=size)
    folders = {"flares": folder} if folder else {}
    return CachedAssets(recipe, folders, None, Cache.default()).flare(flare, reflective)


@dataclass(frozen=True)
class GivenAssets:
    """What the renderer reads for one image."""

    pixels: Pixels
    flares: FlareSource
    depth_map: DepthMap | None
    recipe: Recipe

    def inventory(self) -> Inventory:
        # A photo with a depth file keeps that map's edges, if the map holds distances.
        depth = File(**described(self.pixels)) if self.depth_map else None
        photo = Photo(**described(self.pixels), depth=depth)
        return Inventory(backgrounds=[photo], collections=self.flares.collections)

    def synthesizer(self) -> Synthesizer:
        kind = self.depth_map.kind if self.depth_map else None
        return self.recipe.task_plugin.synthesizer_type()(self.recipe, self.inventory(), self, kind)

    def photo(self, photo: Photo, reduction: int) -> Pixels:
        return reduced(self.pixels, reduction)

    def region(self, photo: Photo, box: Box) -> Pixels:
        return self.pixels[box[1] : box[3], box[0] : box[2]]

    def lamps(self, photo: Photo) -> list[SceneLamp]:
        return []

    def flare(self, flare: Flare, reflective: bool = False) -> PreparedFlare:
        return self.flares.given or _prepared(
            flare, reflective, self.flares.folder, self.recipe.flares, self.recipe.usual_size
        )

    def depth(self, photo: Photo) -> DepthMap:
        assert self.depth_map
        return self.depth_map


def described(pixels: Pixels) -> dict[str, Any]:
    """Return the fields of a `File` for an image that has none."""
    return {"path": "", "sha256": "0" * 64, "width": pixels.shape[1], "height": pixels.shape[0]}
