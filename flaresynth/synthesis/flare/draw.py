"""Every random choice of a flare sample."""

import math
from dataclasses import dataclass, replace
from itertools import accumulate

from flaresynth.recipe.models import Recipe, Split
from flaresynth.sources.inventory import Flare, Group, Inventory, split_share
from flaresynth.synthesis.camera import Capture
from flaresynth.synthesis.framing import Framing
from flaresynth.synthesis.grading import Grading
from flaresynth.synthesis.randomness import Draws, shuffled, single

REFERENCE_SIZE = 512
"""The sample size at which a recipe's lengths hold."""
ASSET_SIZE = 1440
"""The side of a flare's canvas at that sample size."""
_FANNING = 10  # degrees


def length_unit(recipe: Recipe) -> float:
    """Sample pixels for each pixel of a recipe's lengths."""
    return math.sqrt(recipe.size[0] * recipe.size[1]) / REFERENCE_SIZE


@dataclass(frozen=True)
class Copy:
    rotation: float
    scale: float
    shear: float
    shift: tuple[float, float]
    """Of the asset's centre from the frame's, in sample pixels."""
    flips: tuple[bool, bool]
    bare: bool = False
    """A light that makes no flare."""
    distance: float = 1.0
    """For recipes that draw their depths."""
    tint: tuple[float, ...] = (1.0, 1.0, 1.0)


@dataclass(frozen=True)
class Choice:
    """The inputs of a sample, as indices into the inventory's lists."""

    background: int
    flare: int
    reflective: int | None


@dataclass(frozen=True)
class FlareRecord:
    choice: Choice
    framing: Framing
    gamma: float
    background_gain: float
    noise_sigma: float
    noise_seed: int
    copies: tuple[Copy, ...]
    blur_sigma: float
    fov: float
    steepness: float | None
    """None for clipped compositing."""
    intensity: float
    veil: float
    mirror: float
    on_lamps: bool
    grading: Grading | None
    capture: Capture


class SplitDrawer:
    """Draws one split's samples from that split's share of the inputs."""

    def __init__(self, recipe: Recipe, inventory: Inventory, split: Split) -> None:
        self._recipe, self._split = recipe, split
        self._photos, self._assets = inventory.backgrounds, inventory.flares
        self._weights = [collection.weight for collection in inventory.collections]
        groups = inventory.background_groups or [Group(count=len(self._photos), weight=1)]
        self._photo_weights = [group.weight for group in groups]
        self.backgrounds = self._shares([group.count for group in groups], "photo")
        self.flares = self._shares([len(c.flares) for c in inventory.collections], "flare")
        ghosts = [len(c.reflective) for c in inventory.collections]
        self.reflective = self._shares(ghosts, "reflective flare")

    def _shares(self, counts: list[int], noun: str) -> list[range]:
        """Each collection's share, as indices into the list of all collections."""
        shares = []
        for start, count in zip(accumulate([0, *counts]), counts, strict=False):
            label = f"distinct {noun}"
            share = split_share(count, self._split, self._recipe, label) if count else range(0)
            shares.append(range(start + share.start, start + share.stop))
        return shares

    def _stage(self, index: int, stage: str) -> Draws:
        return Draws(self._recipe.seed, self._split, index, stage)

    def background(self, index: int) -> int:
        photos = self.backgrounds[self._stage(index, "folder").weighted(self._photo_weights)]
        return photos[shuffled(index, len(photos), self._recipe.seed, self._split, "photo")]

    def choose(self, index: int) -> Choice:
        draws = self._stage(index, "flare")
        collection = draws.weighted(self._weights)
        flares, ghosts = self.flares[collection], self.reflective[collection]
        flare = flares[draws.integer(0, len(flares) - 1)]
        haunted = draws.chance(self._recipe.flares.reflective) and ghosts
        reflective = ghosts[draws.integer(0, len(ghosts) - 1)] if haunted else None
        return Choice(self.background(index), flare, reflective)

    def draw(self, index: int) -> FlareRecord:
        recipe, choice = self._recipe, self.choose(index)
        photo, asset = self._photos[choice.background], self._assets[choice.flare]
        exposure = self._stage(index, "exposure")
        count = self._stage(index, "count").integer(*recipe.lights.count)
        steepness = self._stage(index, "composite").uniform(*recipe.composite.steepness)
        lens = self._stage(index, "lens")
        clean, aligned = lens.chance(recipe.flares.clean), lens.chance(recipe.lights.aligned)
        copies = [self._copy(self._stage(index, f"copy {k}"), asset, k > 0) for k in range(count)]
        if aligned:
            copies = [_aligned(copy, copies[0]) for copy in copies]
        dirt = 0 if clean else 1
        return FlareRecord(
            choice=choice,
            framing=Framing.draw(
                self._stage(index, "framing"),
                (photo.width, photo.height),
                recipe.size,
                recipe.backgrounds,
            ),
            gamma=self._stage(index, "gamma").uniform(*recipe.gamma),
            background_gain=exposure.uniform(*recipe.backgrounds.gain),
            noise_sigma=single(recipe.backgrounds.noise * exposure.normal() ** 2),
            noise_seed=exposure.bits(),
            copies=tuple(replace(copy, bare=True) if clean else copy for copy in copies),
            blur_sigma=single(
                dirt * length_unit(recipe) * self._stage(index, "blur").uniform(*recipe.flares.blur)
            ),
            fov=self._stage(index, "camera").uniform(*recipe.lights.fov),
            steepness=steepness if recipe.composite.mode == "convex" else None,
            intensity=lens.log_uniform(*recipe.lights.intensity),
            veil=dirt * lens.uniform(*recipe.flares.veil),
            mirror=dirt * lens.uniform(*recipe.lights.mirror),
            on_lamps=lens.chance(recipe.lights.on_lamps),
            grading=Grading.draw(self._stage(index, "grade"), recipe.grade),
            capture=Capture.draw(self._stage(index, "capture"), recipe.camera),
        )

    def _copy(self, draws: Draws, asset: Flare, may_be_bare: bool) -> Copy:
        settings = self._recipe.flares
        longest = max(asset.width, asset.height, ASSET_SIZE)
        extent = (asset.width / longest, asset.height / longest) if asset.light else (1.0, 1.0)
        x, y = (
            settings.shift * share * side / REFERENCE_SIZE
            for share, side in zip(extent, self._recipe.size, strict=True)
        )
        return Copy(
            rotation=draws.uniform(*settings.rotation),
            scale=draws.uniform(*settings.scale),
            shear=draws.uniform(*settings.shear),
            shift=(draws.uniform(-x, x), draws.uniform(-y, y)),
            flips=(draws.chance(settings.flip), draws.chance(settings.flip)),
            bare=draws.chance(self._recipe.lights.bare) and may_be_bare,
            distance=draws.log_uniform(1, self._recipe.depth.far_ratio),
        )


def _aligned(copy: Copy, first: Copy) -> Copy:
    """Streaks from one wipe fan out a little across the frame."""
    turn = (copy.rotation - first.rotation + 180) % 360 - 180
    rotation = single(first.rotation + _FANNING * turn / 180)
    return replace(copy, rotation=rotation, shear=first.shear, flips=first.flips)
