"""Makes a recipe's samples. The build, the stream and the preview know tasks only through this."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from flaresynth.depth.maps import DepthMap
from flaresynth.errors import InputError
from flaresynth.optics.arrays import Floats, Pixels
from flaresynth.optics.composite import Relighting
from flaresynth.recipe.models import DepthKind, Recipe, Split
from flaresynth.sources.inventory import Inventory, Photo
from flaresynth.synthesis.assets import Assets
from flaresynth.synthesis.choosing import Chooser
from flaresynth.synthesis.distances import FILLING_VERSION, dense_distances
from flaresynth.synthesis.effects.chain import DrawnEffects, columns_of, effects_of
from flaresynth.synthesis.flares.captured import CAPTURED_VERSION
from flaresynth.synthesis.frame import SceneFacts
from flaresynth.synthesis.framing import Framing, View, length_unit
from flaresynth.synthesis.interface import CHECKSUM, DEPTH_HASH, LIGHT_AXIS, ArraySpec, Sample
from flaresynth.synthesis.records import declared_columns
from flaresynth.synthesis.scenes.generator import SCENE_GENERATOR_VERSION

_SIZES_KEPT = 4


@dataclass(frozen=True)
class Rendered:
    """The result of rendering one sample."""

    values: dict[str, Any]
    """The layers, and any other array that no record declares."""
    records: tuple[Any, ...]
    """One of each of the synthesizer's `record_types`."""
    light_points: Sequence[Floats] = ()
    """For each added light, some points (x, y) that span it."""
    relightings: Mapping[str, Callable[[], Relighting]] = field(default_factory=dict)
    """For each layer that differs from the photo, a way to get that change without any effect. It
    holds until this thread renders again."""


class Synthesizer(ABC):
    record_types: ClassVar[tuple[type, ...]]
    """The records whose annotations declare the task's arrays."""

    def __init__(
        self, recipe: Recipe, inventory: Inventory, assets: Assets, depth_kind: DepthKind | None
    ) -> None:
        self.recipe, self.assets, self.depth_kind = recipe, assets, depth_kind
        self._clip_answers: dict[tuple[str, Callable[[Pixels], bool]], bool] = {}
        self._inventory, self._of_size = inventory, dict[tuple[int, int], Self]()
        self._task, self._effects = recipe.task_plugin, effects_of(recipe)
        self._reads_whole_depth = recipe.renders_from_depth
        self._has_depth_files = inventory.backgrounds[0].depth is not None
        self._columns = [
            declared_columns(kind, recipe, most_lights=self.most_lights)
            for kind in self.record_types
        ]
        self._effect_columns = {each.name: columns_of(each, recipe) for each in self._effects}
        self.arrays = _layer_specs(recipe)
        """Every array of a sample, by name."""
        if self._reads_whole_depth:
            self.arrays[DEPTH_HASH] = ArraySpec(dtype="uint64")
        for columns in (*self._columns, *self._effect_columns.values()):
            self.add_arrays({name: column.spec for name, column in columns.items()})

    @functools.cached_property
    def choosers(self) -> dict[Split, Chooser]:
        return {s: Chooser(self.recipe, self._inventory, s) for s in self.recipe.splits.names()}

    def for_sample(self, split: Split, index: int) -> Self:
        """Return the synthesizer for this sample's size. Only whole frames can differ in size."""
        if not self.recipe.backgrounds.whole:
            return self
        chooser = self.choosers[split]
        photo = chooser.photos[chooser.background(index)]
        if (size := (photo.width, photo.height)) == self.recipe.size:
            return self
        if (other := self._of_size.get(size)) is None:
            other = type(self)(
                self.recipe.for_frame(size), self._inventory, self.assets, self.depth_kind
            )
            other.choosers = self.choosers
            # Each holds buffers of its frame's size, so only a few are kept.
            self._of_size = dict([*self._of_size.items(), (size, other)][-_SIZES_KEPT:])
        return other

    @property
    def most_lights(self) -> int:
        return 0

    def part_versions(self) -> dict[str, int]:
        """Return the versions of the optional parts that it uses, which enter the dataset's id."""
        recipe = self.recipe
        parts = {
            "scene generator": recipe.backgrounds.generate and SCENE_GENERATOR_VERSION,
            "captured flares": recipe.needs_flares and recipe.flares.captured and CAPTURED_VERSION,
            "filling of depth files": self._reads_whole_depth
            and self.depth_kind == "disparity"
            and self._has_depth_files
            and FILLING_VERSION,
        }
        return {part: int(version) for part, version in parts.items() if version}

    def add_arrays(self, specs: dict[str, ArraySpec]) -> None:
        if taken := specs.keys() & {*self.arrays, CHECKSUM, "index"}:
            raise InputError(
                f"Two drawn values would be stored as {min(taken)}. Rename the plug-in's field."
            )
        self.arrays |= specs

    def sample(self, split: Split, index: int, depths: NDArray[Any] | None = None) -> Sample:
        """Draw and render a sample. `depths` are its lights' recorded depths, if there are any."""
        if (other := self.for_sample(split, index)) is not self:
            return other.sample(split, index, depths)
        chooser, effects = self._begin(split, index)
        if self.is_scene(chooser, index) and not chooser.stage(index, "scene grade").chance(
            self.recipe.grade.scenes
        ):
            effects.leave_out("grade")
        rendered = self.render(chooser, index, effects, depths)
        values = dict(rendered.values)
        for record, columns in zip(rendered.records, self._columns, strict=True):
            values |= {name: column.read(record) for name, column in columns.items()}
        for name, columns in self._effect_columns.items():
            values |= effects.by_name[name].values(columns)
        if "depth" in self.arrays and "depth" not in values:
            values["depth"] = self.distances(split, index)
        if DEPTH_HASH in self.arrays and DEPTH_HASH not in values:
            values[DEPTH_HASH] = self.depth_of(chooser, index).hash()
        return {name: _row(values[name], spec) for name, spec in self.arrays.items()}

    def rendered(self, split: Split, index: int) -> Rendered:
        """Draw and render a sample of the recipe's size, without making rows to store."""
        chooser, effects = self._begin(split, index)
        return self.render(chooser, index, effects, None)

    def _begin(self, split: Split, index: int) -> tuple[Chooser, DrawnEffects]:
        chooser = self.choosers[split]
        return chooser, DrawnEffects(self._effects, self._task, chooser, index)

    @abstractmethod
    def render(
        self, chooser: Chooser, index: int, effects: DrawnEffects, depths: NDArray[Any] | None
    ) -> Rendered: ...

    @abstractmethod
    def distances(self, split: Split, index: int) -> NDArray[Any] | None:
        """Return the distance at each of the sample's pixels, if the recipe uses depth."""

    def is_scene(self, chooser: Chooser, index: int) -> bool:
        uses_scenes = self.recipe.backgrounds.generate > 0
        return uses_scenes and chooser.photos[chooser.background(index)].generated is not None

    def depth_of(self, chooser: Chooser, index: int) -> DepthMap:
        return self.assets.depth(chooser.photos[chooser.background(index)])

    def view_of(self, photo: Photo, framing: Framing) -> View:
        if framing.is_small_crop and not self.recipe.storage.own_glow:  # glow is of the whole photo
            return framing.view_of_region(functools.partial(self.assets.region, photo))
        return framing.view(self.assets.photo(photo, framing.reduction))

    def ask(
        self,
        question: Callable[[Pixels], bool],
        chooser: Chooser,
        photo: Photo,
        picture: Pixels,
        frames: int = 1,
    ) -> bool:
        """Ask about a sample's picture.

        A clip has one answer. It is yes if it is yes for any of the clip's first `frames` frames.
        """
        if not photo.clip:
            return question(picture)
        if (key := (photo.clip, question)) not in self._clip_answers:
            asked = chooser.clip_frames(photo)[:frames]
            self._clip_answers[key] = any(question(self.assets.photo(each, 1)) for each in asked)
        return self._clip_answers[key]

    def scene_facts(self, photo: Photo, framing: Framing, gamma: float) -> SceneFacts:
        """Return what effects may know of a framed photo. Its depth is read only if they ask."""

        def find_distance() -> NDArray[Any]:
            return dense_distances(self.assets.depth(photo), framing, self.recipe.depth.far_ratio)

        finder = find_distance if self._reads_whole_depth else None
        return SceneFacts(gamma, length_unit(self.recipe), finder)


def _layer_specs(recipe: Recipe) -> dict[str, ArraySpec]:
    width, height = recipe.size
    image = ArraySpec(dtype="uint8", axes=("y", "x", "channel"), shape=(height, width, 3))
    depth = ArraySpec(dtype="float32", axes=("y", "x"), shape=(height, width))
    return {name: depth if name == "depth" else image for name in recipe.layers}


def _row(value: Any, spec: ArraySpec) -> NDArray[Any]:
    """Return a value as a row of its array. A list of lights is padded to the largest count."""
    if LIGHT_AXIS not in spec.axes:
        return np.asarray(value, spec.dtype)
    row = spec.empty_row()
    if len(value):
        row[: len(value)] = value
    return row
