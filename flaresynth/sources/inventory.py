"""The input files of a dataset, ordered by content so that names and places decide nothing."""

from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from flaresynth.errors import InputError
from flaresynth.progress import counted
from flaresynth.recipe.models import CollectionKind, Recipe, Split
from flaresynth.sources.hashing import hash_of


class Model(BaseModel):
    model_config = ConfigDict(frozen=True)


class File(Model):
    path: str
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    width: Annotated[int, Field(ge=1)]
    height: Annotated[int, Field(ge=1)]


class Photo(File):
    depth: File | None = None
    split: Split | None = None
    """Where groups or lists decided it. Otherwise `split_share` does."""


class Flare(File):
    """A scattering flare with its light, or a reflective flare."""

    light: File | None = None
    generated: int | None = None
    """Its number in the generated pool. Its hash is then that of the generator's arguments."""


class Collection(Model):
    kind: CollectionKind
    licence: str | None
    weight: Annotated[float, Field(gt=0)]
    flares: Annotated[list[Flare], Field(min_length=1)]
    reflective: list[Flare]

    def summary(self) -> str:
        lights = all(flare.light or flare.generated is not None for flare in self.flares)
        return (
            f"{COLLECTION_TITLES[self.kind]}: {counted(len(self.flares), 'flare')} "
            f"{'with' if lights else 'without'} light files, {len(self.reflective):,} reflective"
            + (f" ({self.licence})" if self.licence else "")
        )


class Group(Model):
    count: Annotated[int, Field(ge=1)]
    weight: Annotated[float, Field(gt=0)]


class Skipped(Model):
    source: str
    path: str
    reason: str


class Inventory(Model):
    backgrounds: Annotated[list[Photo], Field(min_length=1)]
    backgrounds_licence: str | None = None
    background_groups: list[Group] = []
    """Runs of `backgrounds` that are mixed by weight. With none, all photos count alike."""
    collections: list[Collection]
    skipped: list[Skipped] = []

    @model_validator(mode="after")
    def _groups_cover_the_photos(self) -> Self:
        if sum(group.count for group in self.background_groups) not in (0, len(self.backgrounds)):
            raise ValueError("its groups do not match its photos")
        return self

    @property
    def flares(self) -> list[Flare]:
        """What a record's `flare_asset` indexes."""
        return [flare for collection in self.collections for flare in collection.flares]

    @property
    def reflective(self) -> list[Flare]:
        """What a record's `reflective_asset` indexes."""
        return [flare for collection in self.collections for flare in collection.reflective]

    def files(self) -> Iterator[tuple[str, File]]:
        """Every input, with the recipe section that names its folder."""
        for photo in self.backgrounds:
            yield "backgrounds", photo
            if photo.depth:
                yield "depth", photo.depth
        for flare in self.flares + self.reflective:
            yield "flares", flare
            if flare.light:
                yield "flares", flare.light

    def content_hash(self) -> str:
        total = sum(collection.weight for collection in self.collections)
        shares = [(c.weight / total, len(c.flares), len(c.reflective)) for c in self.collections]
        total = sum(group.weight for group in self.background_groups)
        shares += [(group.weight / total, group.count, -1) for group in self.background_groups]
        splits = [photo.split for photo in self.backgrounds if photo.split]
        return hash_of(shares, [(source, file.sha256) for source, file in self.files()], *splits)


COLLECTION_TITLES: dict[CollectionKind, str] = {
    "flare7k": "Flare7K",
    "flare_r": "Flare-R",
    "flarex": "FlareX",
    "wu": "Wu et al.",
    "generated": "Generated",
    "other": "Your own",
}


def split_share(count: int, split: Split, recipe: Recipe, noun: str) -> range:
    """Which of `count` files, in the order of their hashes, belong to `split`.

    val takes the first and test the last, so neither moves when the other is switched on.
    """
    held = max(1, int(count * recipe.holdout))
    start = held if recipe.splits.val else 0
    stop = count - held if recipe.splits.test else count
    if stop - start < (1 if recipe.splits.train else 0):
        splits = " and ".join(recipe.splits.names())
        raise InputError(
            f"{counted(count, noun)} cannot be shared out between {splits}, which must have no "
            "file in common. Add files, or set splits.val and splits.test to 0."
        )
    return {"val": range(start), "train": range(start, stop), "test": range(stop, count)}[split]
