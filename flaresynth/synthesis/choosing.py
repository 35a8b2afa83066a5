"""Choosing each sample's photo and flare from the files that belong to its split."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import Annotated, Literal

from flaresynth.recipe.models import Recipe, Split
from flaresynth.sources.inventory import Group, Inventory, Photo
from flaresynth.synthesis.clip_draws import ClipDraws
from flaresynth.synthesis.interface import Needs
from flaresynth.synthesis.randomness import Draws, shuffled
from flaresynth.synthesis.records import Stored

# With this many samples per flare, nearly every flare is used, so preparing all of them is quicker
# than drawing every sample to find out which.
_MANY_SAMPLES_PER_FLARE = 4


BACKGROUND = Stored(dtype="int32", indexes="backgrounds")


def _asset(name: str, indexes: Literal["flares", "reflective"]) -> Stored:
    return Stored(name, "int32", indexes=indexes, when=lambda recipe: recipe.needs_flares)


@dataclass(frozen=True)
class Choice:
    """The inputs of a sample, as indices into the inventory's lists."""

    background: Annotated[int, BACKGROUND]
    flare: Annotated[int | None, _asset("flare_asset", "flares")]
    reflective: Annotated[int | None, _asset("reflective_asset", "reflective")]


class Chooser:
    def __init__(self, recipe: Recipe, inventory: Inventory, split: Split) -> None:
        self._recipe, self.split = recipe, split
        self.photos, self.flares = inventory.backgrounds, inventory.flares
        self.reflective = inventory.reflective
        self._clips: dict[str, list[Photo]] = {}
        for frame in sorted((p for p in self.photos if p.clip), key=lambda p: p.sha256):
            self._clips.setdefault(frame.clip or "", []).append(frame)
        groups = inventory.background_groups or [Group(count=len(self.photos), weight=1)]
        shares = inventory.photo_shares(split, recipe)
        self._backgrounds = [share for share in shares if share]
        self._photo_weights = [g.weight for g, share in zip(groups, shares, strict=True) if share]
        # A small collection may have no flare in this split, if its flares are copies of others.
        flares = inventory.flare_shares(split, recipe)
        self._flares = list(compress(flares, flares))
        self._reflective = list(compress(inventory.reflective_shares(split, recipe), flares))
        self._weights = [each.weight for each in compress(inventory.collections, flares)]

    @property
    def photo_count(self) -> int:
        return _total(self._backgrounds)

    def stage(self, index: int, stage: str) -> Draws:
        """Return the stream of random draws for one stage of one sample.

        The frames of a clip share their streams. Each pass through the photos has new ones.
        """
        if self._clips and (clip := self.photos[self.background(index)].clip):
            lap = index // self.photo_count
            return ClipDraws(self._recipe.seed, self.split, clip, lap, stage, frame=index)
        return Draws(self._recipe.seed, self.split, index, stage)

    def background(self, index: int) -> int:
        draws = Draws(self._recipe.seed, self.split, index, "folder")
        photos = self._backgrounds[draws.weighted(self._photo_weights)]
        return photos[shuffled(index, len(photos), self._recipe.seed, self.split, "photo")]

    def reference(self, photo: Photo) -> Photo:
        """Return the frame that decides for the photo's whole clip, or else the photo itself."""
        return self.clip_frames(photo)[0]

    def clip_frames(self, photo: Photo) -> list[Photo]:
        """Return the frames of the photo's clip, by their hashes. The first is the reference."""
        return self._clips.get(photo.clip or "", [photo])

    def choose(self, index: int) -> Choice:
        if not self._weights:
            return Choice(self.background(index), None, None)
        draws = self.stage(index, "flare")
        collection = draws.weighted(self._weights)
        flares, ghosts = self._flares[collection], self._reflective[collection]
        flare = flares[draws.integer(0, len(flares) - 1)]
        has_ghosts = draws.chance(self._recipe.flares.reflective) and ghosts
        reflective = ghosts[draws.integer(0, len(ghosts) - 1)] if has_ghosts else None
        return Choice(self.background(index), flare, reflective)

    def add_needs(self, needs: Needs, runs: list[range], depth: bool) -> None:
        """Add to `needs` the inputs of the samples in `runs`, and their depth maps if `depth`."""
        count, photos = _total(runs), self.photo_count
        uses_every_photo = count >= 2 * photos or any(
            r.start == 0 and len(r) >= photos for r in runs
        )
        indices = (
            chain(*self._backgrounds) if uses_every_photo else map(self.background, chain(*runs))
        )
        used = [self.photos[index] for index in indices]
        needs.photos.update(used)
        used = [photo for photo in used if photo.generated is None]  # a scene has its own depth
        needs.depth.update(chain(used, map(self.reference, used)) if depth else ())
        if count >= _MANY_SAMPLES_PER_FLARE * _total(self._flares):
            needs.flares.update(self.flares[index] for index in chain(*self._flares))
            needs.reflective.update(self.reflective[index] for index in chain(*self._reflective))
            return
        for choice in map(self.choose, chain(*runs)):
            if choice.flare is not None:
                needs.flares.add(self.flares[choice.flare])
            if choice.reflective is not None:
                needs.reflective.add(self.reflective[choice.reflective])


def _total(groups: Sequence[Sequence[int]]) -> int:
    return sum(map(len, groups))
