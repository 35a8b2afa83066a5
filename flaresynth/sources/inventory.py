"""The list of a dataset's input files. It is ordered by content, so names decide nothing."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from flaresynth.errors import InputError
from flaresynth.progress import counted
from flaresynth.recipe.flare import CollectionKind
from flaresynth.recipe.models import Recipe, Split
from flaresynth.sources.hashing import hash_of

TreeDepth = Literal["scans", "stereo"]
_Positive = Annotated[FiniteFloat, Field(gt=0)]
_Matrix3x4 = Annotated[tuple[FiniteFloat, ...], Field(min_length=12, max_length=12)]


class Model(BaseModel):
    model_config = ConfigDict(frozen=True)


class File(Model):
    """An input file, with its path relative to its folder and its upright size in pixels."""

    path: str
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    width: Annotated[int, Field(ge=1)]
    height: Annotated[int, Field(ge=1)]


class SplitFile(File):
    """A file that belongs to one split."""

    split: Split | None = None
    """Recorded where groups, lists or copies decided it. Otherwise `split_share` decides."""


class Calibration(Model):
    """A frame's own camera, in its pixels. The first pixel's centre is (0, 0)."""

    focal_length: tuple[_Positive, _Positive]
    principal_point: tuple[FiniteFloat, FiniteFloat]
    scan_projection: _Matrix3x4 | None = None
    """The 3 × 4 matrix, row by row, that takes the scanner's points to pixels."""
    baseline: _Positive | None = None
    """The distance between the two cameras of a stereo pair, in metres."""


class Photo(SplitFile):
    depth: File | None = None
    calibration: Calibration | None = None
    clip: str | None = None
    """For a frame of a clip, the SHA-256 of the clip's reference frame."""
    generated: Annotated[int, Field(ge=0)] | None = None
    """The number of a generated scene. Its `sha256` is then a hash of the generator's arguments."""


class Flare(SplitFile):
    """A scattering flare with its light, or a reflective flare."""

    light: File | None = None
    generated: int | None = None
    """The number of a generated flare. Its `sha256` is then a hash of the generator's arguments."""


class Collection(Model):
    """Flares of one origin. A sample first draws a collection by weight, and then a flare."""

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
    """The photos of one subfolder of `backgrounds.mix`, or the generated scenes."""

    count: Annotated[int, Field(ge=1)]
    weight: Annotated[float, Field(gt=0)]


class Skipped(Model):
    """A file that could not be used. `source` is the recipe section that names its folder."""

    source: str
    path: str
    reason: str


class Inventory(Model):
    backgrounds: Annotated[list[Photo], Field(min_length=1)]
    backgrounds_licence: str | None = None
    background_groups: list[Group] = []
    """Consecutive runs of `backgrounds`, mixed by weight. Without them, all photos weigh alike."""
    collections: list[Collection]
    skipped: list[Skipped] = []
    tree_depth: TreeDepth | None = None
    """The kind of the depth files, if they came with the frames in a KITTI or Cityscapes tree."""

    @model_validator(mode="after")
    def _groups_cover_the_photos(self) -> Self:
        if sum(group.count for group in self.background_groups) not in (0, len(self.backgrounds)):
            raise ValueError("its groups do not match its photos")
        return self

    @property
    def photos(self) -> list[Photo]:
        """The backgrounds that are not generated scenes."""
        return [photo for photo in self.backgrounds if photo.generated is None]

    @property
    def scene_count(self) -> int:
        return len(self.backgrounds) - len(self.photos)

    def describe_backgrounds(self, with_licence: bool = False) -> str:
        """Return words such as "79 photos and 16 generated scenes"."""
        licence = (
            f" ({self.backgrounds_licence})" if with_licence and self.backgrounds_licence else ""
        )
        photos = [counted(len(self.photos), "photo") + licence] * bool(self.photos)
        scenes = [counted(self.scene_count, "generated scene")] * bool(self.scene_count)
        return " and ".join(photos + scenes)

    @property
    def flares(self) -> list[Flare]:
        """The scattering flares of all collections. A record's `flare_asset` is an index here."""
        return [flare for collection in self.collections for flare in collection.flares]

    @property
    def reflective(self) -> list[Flare]:
        """The reflective flares of all collections, indexed by a record's `reflective_asset`."""
        return [flare for collection in self.collections for flare in collection.reflective]

    def files(self) -> Iterator[tuple[str, File]]:
        """Yield every input file, with the recipe section that names its folder."""
        for photo in self.backgrounds:
            yield "backgrounds", photo
            if photo.depth:
                yield "depth", photo.depth
        for flare in self.flares + self.reflective:
            yield "flares", flare
            if flare.light:
                yield "flares", flare.light

    def photo_shares(self, split: Split, recipe: Recipe) -> list[Sequence[int]]:
        """Return a split's photos as indices into `backgrounds`, with one list per group."""
        counts = [group.count for group in self.background_groups] or [len(self.backgrounds)]
        return _shares(self.backgrounds, counts, split, recipe, "photo")

    def flare_shares(self, split: Split, recipe: Recipe) -> list[Sequence[int]]:
        """Return a split's flares as indices into `flares`, with one list per collection."""
        counts = [len(collection.flares) for collection in self.collections]
        return _shares(self.flares, counts, split, recipe, "flare")

    def reflective_shares(self, split: Split, recipe: Recipe) -> list[Sequence[int]]:
        """Return a split's indices into `reflective`, with one list per collection."""
        counts = [len(collection.reflective) for collection in self.collections]
        return _shares(self.reflective, counts, split, recipe, "reflective flare")

    def hashes_of(self, split: Split, recipe: Recipe) -> frozenset[str]:
        """Return the SHA-256 of every photo, flare and reflective flare that a split may use."""
        lists: list[tuple[Sequence[File], list[Sequence[int]]]] = [
            (self.backgrounds, self.photo_shares(split, recipe)),
            (self.flares, self.flare_shares(split, recipe)),
            (self.reflective, self.reflective_shares(split, recipe)),
        ]
        return frozenset(
            files[index].sha256 for files, shares in lists for share in shares for index in share
        )

    def content_hash(self) -> str:
        """Return a hash of everything in the inventory that decides pixels."""
        total = sum(collection.weight for collection in self.collections)
        shares: list[object] = [
            (c.weight / total, len(c.flares), len(c.reflective)) for c in self.collections
        ]
        total = sum(group.weight for group in self.background_groups)
        shares += [(group.weight / total, group.count, -1) for group in self.background_groups]
        splits = [photo.split for photo in self.backgrounds if photo.split]
        if flare_splits := [flare.split for flare in self.flares + self.reflective if flare.split]:
            shares.append(flare_splits)
        if cameras := [p.calibration.model_dump() for p in self.backgrounds if p.calibration]:
            shares.append(cameras)
        if any(photo.clip for photo in self.backgrounds):
            shares.append([photo.clip for photo in self.backgrounds])
        return hash_of(shares, [(source, file.sha256) for source, file in self.files()], *splits)


COLLECTION_TITLES: dict[CollectionKind, str] = {
    "flare7k": "Flare7K",
    "flare_r": "Flare-R",
    "flarex": "FlareX",
    "wu": "Wu et al.",
    "generated": "Generated",
    "other": "Your own",
}


def _shares(
    files: Sequence[SplitFile], counts: list[int], split: Split, recipe: Recipe, noun: str
) -> list[Sequence[int]]:
    """Return a split's part of each run of files. `counts` gives the lengths of the runs."""
    runs = [
        range(stop - count, stop) for stop, count in zip(accumulate(counts), counts, strict=True)
    ]

    def share(run: range) -> Sequence[int]:
        if not run or files[run[0]].split:
            return [index for index in run if files[index].split == split]
        is_scene = isinstance(first := files[run[0]], Photo) and first.generated is not None
        return split_share(
            run, split, recipe, "generated scene" if is_scene else f"distinct {noun}"
        )

    return list(map(share, runs))


def held_out_count(count: int, recipe: Recipe) -> int:
    """Return how many of `count` files each of val and test asks for."""
    return max(1, int(count * recipe.holdout))


def split_share(files: range, split: Split, recipe: Recipe, noun: str) -> range:
    """Return the part of some files, in the order of their hashes, that belongs to a split.

    val takes the first files and test the last, so neither moves when the other is switched on.
    """
    count = len(files)
    held = held_out_count(count, recipe)
    start = held if recipe.splits.val else 0
    stop = count - held if recipe.splits.test else count
    if stop - start < (1 if recipe.splits.train else 0):
        splits = " and ".join(recipe.splits.names())
        raise InputError(
            f"{counted(count, noun)} cannot be shared out between {splits}, which must have no "
            "file in common. Add more, or set splits.val and splits.test to 0."
        )
    return {"val": files[:start], "train": files[start:stop], "test": files[stop:]}[split]
