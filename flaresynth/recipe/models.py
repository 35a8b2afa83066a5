"""The recipe and its smaller sections. Each key has a default, limits and documentation.

Lengths are in pixels of a 512 px sample, and scale with the sample's size.
"""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, cast, get_args

from pydantic import Field, PrivateAttr, model_validator

from flaresynth.keys import OneOrList, Ordered, Pair, Probability, Section, Whole, number
from flaresynth.plugins.registry import Plugin
from flaresynth.plugins.sections import HAZE_MODEL_TASKS, PluginName, PluginSection
from flaresynth.recipe.backgrounds import Backgrounds
from flaresynth.recipe.flare import Composite, Flares, Lights
from flaresynth.recipe.haze import Haze
from flaresynth.recipe.limits import Fov, Gain, Headroom, Seed, Text
from flaresynth.recipe.unread import CheckedKeys, is_within

if TYPE_CHECKING:
    from flaresynth.synthesis.effects.base import Effect
    from flaresynth.synthesis.tasks.base import Task

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
DepthKind = Literal["disparity", "distance"]
Layer = Literal["input", "target", "flare", "depth", "mask"]

MIN_SIDE, MAX_SIDE = 16, 8192
MAX_SAMPLES = 10**10


def _as_layers(value: Any) -> Any:
    names = value if isinstance(value, list | tuple) else [value]
    if not all(name in get_args(Layer) for name in names) or "input" not in names:
        raise ValueError("list `input` and any of target, flare, depth and mask, in brackets")
    return [name for name in get_args(Layer) if name in names]


Count = Annotated[Whole, Field(ge=0, le=MAX_SAMPLES)] | Literal["all"]
_Side = Annotated[Whole, Field(ge=MIN_SIDE, le=MAX_SIDE)]
_Gamma = Annotated[float, number(1, 3)]
_Level = Annotated[float, number(0.01, 1)]
_Power = Annotated[float, number(0.5, 3)]
_Strength = Annotated[float, number(0, 3)]
_Levels = Annotated[float, number(0, 50)]
_Focal = Annotated[float, number(10, 1e6)]
_Position = Annotated[float, number(0, 1e5)]
_Length = Annotated[Whole, Field(ge=1, le=100_000)]
_Quality = Annotated[Whole, Field(ge=1, le=100)]


class Splits(Section):
    train: Count = 24000
    """Number of samples in the train split. `all` makes one sample from each of its photos."""
    val: Count = 0
    """Number of samples in the validation split. `all` makes one sample from each of its photos.
    With 0 there is no such split, and no files are held out for it."""
    test: Count = 0
    """Number of samples in the test split. `all` makes one sample from each of its photos. With 0
    there is no such split, and no files are held out for it."""

    def names(self) -> list[Split]:
        return [split for split in SPLITS if getattr(self, split)]

    def counts(self) -> dict[Split, int]:
        """Return the size of each split. Planning must have replaced `all` with a number."""
        return {split: int(getattr(self, split)) for split in self.names()}

    @property
    def take_all(self) -> bool:
        return "all" in (self.train, self.val, self.test)

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not self.names():
            raise ValueError("every split has 0 samples; give at least one a size")
        return self


class Grade(Section):
    chance: Probability = 0.0
    """Probability of grading the photo, which makes it look like night. A photo is not graded if
    flares are placed on its own lamps."""
    level: Annotated[tuple[_Level, _Level], Pair, Ordered] = (0.13, 0.7)
    """Brightness of the graded photo, from 0 (black) to 1 (white): its mean in linear light, after
    gamma encoding. It is drawn on a log scale."""
    contrast: Annotated[tuple[_Power, _Power], Pair, Ordered] = (0.5, 1.5)
    """Contrast of the graded photo: the power to which its linear light is raised."""
    uneven: Annotated[tuple[_Strength, _Strength], Pair, Ordered] = (0, 0.5)
    """Strength of the graded photo's shadows, and of the pools of light around its lamps, as the
    natural logarithm of a brightness factor. 0 gives even light."""
    tint: Annotated[tuple[_Strength, _Strength], Pair, Ordered] = (0, 1)
    """How strongly the graded photo takes on the flare's colour. 0 keeps its own colours, and 1
    looks as if that lamp were the only light."""
    max_gain: Annotated[float, number(1, 100)] = 2.0
    """Largest factor by which the photo's linear light is raised to reach `grade.level`. A larger
    one lets more highlights clip to white, as lit signs and walls do at night."""
    lamplight: Annotated[tuple[Gain, Gain], Pair, Ordered] = (0, 0)
    """Extra light on the surfaces right next to a lamp, as a multiple of the light elsewhere. It
    looks like glare, but it belongs to the scene and so stays in the target."""
    rooms: Probability = 0.0
    """Probability that a graded photo looks like a lit room instead: bright, evenly lit and of low
    contrast. It ignores `grade.level`, `contrast`, `uneven` and `lamplight`."""
    overexposed: Probability = 0.0
    """Probability that a graded photo is overexposed instead, so that its sky or its pale surfaces
    are plain white. A network then learns that a white area need not be flare."""
    glow: Annotated[tuple[Gain, Gain], Pair, Ordered] = (0, 0)
    """Glow that the air and a clean lens put around each lamp, which stays in the target. Its peak
    in linear light is about this value times `grade.level`."""
    scenes: Probability = 0.0
    """Factor by which `grade.chance` is multiplied for a generated scene. A scene looks like night
    already, but grading gives it as wide a range of exposure and contrast as photos have."""


class Depth(Section):
    model: str | None = "Intel/dpt-large"
    """The depth model, as a Hugging Face name or a folder that transformers can load. If it is
    `null` and `depth.path` is not set, each light's distance is drawn at random, from 1 to
    `depth.far_ratio`."""
    revision: str | None = None
    """Branch, tag or commit of the depth model. By default `Intel/dpt-large` uses a fixed
    commit."""
    approximate: bool = False
    """Run `Intel/dpt-large` about twice as fast on a CPU without bfloat16, with 8-bit integers and
    merged tokens. Its maps then differ by about 1% of their range. Other devices do not use it."""
    path: str | None = None
    """Folder or URL of your own depth maps. It takes precedence over `depth.model`."""
    kind: DepthKind | None = None
    """What the depth values mean: `disparity` (larger is nearer) or `distance` (larger is farther).
    It is required with `depth.path`, and with a model whose kind flaresynth does not know."""
    steps_per_metre: Annotated[float, number(1e-6, 1e6)] | None = None
    """The value that stands for one metre in distance maps that hold integers: 256 for KITTI, or
    1000 for millimetres. Without it, such maps are treated as relative. Floating-point distances
    are taken as metres."""
    licence: Text | None = None
    """Licence of your depth maps, or of the depth model if its model card states none."""
    far_ratio: Annotated[float, number(1, 1000)] = 4.0
    """Distance of the farthest pixel divided by the distance of the nearest. It applies to
    disparity maps, which have no unit, and to distances that are drawn at random."""
    max_gain: Annotated[float, number(1, 1e6)] = 9.0
    """Largest factor by which the law of illumination may brighten a light. It applies only if the
    depth's kind is `distance`."""
    check: bool = True
    """Stop if your depth maps seem to be in the wrong unit, or to have near and far swapped. Set it
    to false for unusual scenes, such as ceilings, close-ups or views from the air."""


class Camera(Section):
    focal_length: Annotated[tuple[_Focal, _Focal], Pair] | None = None
    """Focal length, in pixels of the original photo: one number, or `[fx, fy]`. It is adjusted for
    any crop or resize."""
    fov: Fov | None = None
    """Horizontal field of view of the original photo, in degrees. Use it instead of
    `camera.focal_length`."""
    principal_point: tuple[_Position, _Position] | None = None
    """Principal point as `[cx, cy]`, in pixels of the original photo, where the first pixel is 0.
    By default it is the photo's centre."""
    frame: tuple[_Length, _Length] | None = None
    """Image size, as `[width, height]` in pixels, at which the focal length and the principal point
    were measured. By default it is the photos' most common size."""
    headroom: Annotated[tuple[Headroom, Headroom], Pair, Ordered] = (1, 1)
    """How much light the camera's tone curve needs to reach white, as a multiple of what a plain
    gamma curve needs. Higher values make flare add less to bright areas. It is drawn on a log
    scale. `convex` compositing uses its own curve instead."""
    noise: Annotated[tuple[_Levels, _Levels], Pair, Ordered] = (0, 0)
    """Standard deviation (σ) of the sensor's noise, in 8-bit levels. In the flare task, the input
    and the target get the same noise."""
    jpeg: Annotated[tuple[_Quality, _Quality], Pair, Ordered] | None = None
    """Quality of the JPEG compression, from 1 to 100. The flare task compresses the input and the
    target, and other tasks only the input. `null` means no compression."""

    @property
    def has_intrinsics(self) -> bool:
        """Whether it states a calibration in pixels, which takes precedence over a frame's own."""
        return bool(self.focal_length or self.principal_point)

    @property
    def is_calibrated(self) -> bool:
        return bool(self.fov or self.has_intrinsics)

    @property
    def alters_pixels(self) -> bool:
        return (self.headroom, self.noise, self.jpeg) != ((1, 1), (0, 0), None)


class Storage(Section):
    layers: Annotated[tuple[Layer, ...], OneOrList(_as_layers)] | None = None
    """The image layers that are stored or streamed: `input`, and any of `target`, `flare`, `depth`
    and `mask` (the flare's regions, in Flare7K's colours). The default is `input` and `target`, and
    in the flare task also `flare`."""
    shard_size: Annotated[Whole, Field(ge=1, le=65536)] | None = None
    """Number of samples per shard. By default a shard holds about 150 MB of pixels, which is 64
    samples at 512 px."""
    own_glow: bool = False
    """In the flare task, also store how much glow the lamps in each sample's photo already have.
    The report then lists the photos with the most."""


class Effects(PluginSection):
    plugin_kind = "effect"


class Recipe(PluginSection):
    """Everything that decides a dataset's pixels, and how many samples are stored."""

    plugin_kind = "task"
    _checked: CheckedKeys = PrivateAttr(default_factory=CheckedKeys)
    _usual_size: tuple[int, int] | None = PrivateAttr(default=None)

    name: Annotated[str, Field(min_length=1, max_length=100)] = "dataset"
    """Name of the recipe, which also names the default output folder. In a recipe file, it defaults
    to the file's name."""
    task: Annotated[str, PluginName("task")] = "flare"
    """The kind of degradation in the input: `flare`, `haze`, or a plug-in's name. A key that the
    task does not read is refused."""
    seed: Seed = 0
    """Seed of every random choice in the samples."""
    size: Annotated[tuple[_Side, _Side], Pair] = (512, 512)
    """Size of a sample, in pixels: one number for a square, or `[width, height]`."""
    splits: Splits = Splits()
    holdout: Annotated[float, number(0, 0.45)] = 0.05
    """Fraction of the photos and flares that is held out for the validation split, and again for
    the test split. Each gets at least one file. With `backgrounds.group`, whole groups are held
    out, as close to this fraction as possible."""
    skip_unreadable: bool = False
    """Leave out files that cannot be read, and list them in the manifest."""
    gamma: Annotated[tuple[_Gamma, _Gamma], Pair, Ordered] = (1.8, 2.2)
    """Gamma of the images: an encoded value raised to this power gives linear light."""
    backgrounds: Backgrounds = Backgrounds()
    grade: Grade = Grade()
    flares: Flares = Flares()
    depth: Depth = Depth()
    lights: Lights = Lights()
    composite: Composite = Composite()
    haze: Haze = Haze()
    camera: Camera = Camera()
    effects: Effects = Effects()
    """Your plug-in effects, in the order in which they are applied, such as `{rain: {density:
    0.3}}`. `rain: on` uses the effect's defaults, and `rain: off` removes an inherited effect."""
    storage: Storage = Storage()

    def implied_plugins(self) -> list[str]:
        has_own_task = self.task == "haze" and self.haze.model in HAZE_MODEL_TASKS
        return [self.haze.model if has_own_task else self.task]

    def with_keys(self, **sections: dict[str, Any]) -> Self:
        """Return a copy in which each named section has these values. They are not checked."""
        changed = {n: getattr(self, n).model_copy(update=keys) for n, keys in sections.items()}
        return self.model_copy(update=changed)

    def for_frame(self, size: tuple[int, int]) -> Self:
        """Return the recipe for a whole frame that is not of the usual size."""
        recipe = self.model_copy(update={"size": size})
        recipe._usual_size = self.usual_size
        return recipe

    @property
    def usual_size(self) -> tuple[int, int]:
        """The size of most samples, for which the flares are prepared."""
        return self._usual_size or self.size

    @property
    def task_plugin(self) -> "Task":
        return cast("Task", self.chosen_plugin(*self.implied_plugins()))

    @property
    def user_effects(self) -> "list[Effect]":
        return list(self.effects.named_plugins().values())

    @property
    def user_plugins(self) -> list[Plugin]:
        """The user's own task, law and effects that the samples depend on."""
        law = [self.lights.law_plugin] if is_within("lights.law", self.task_plugin.reads) else []
        return [p for p in (self.task_plugin, *law, *self.user_effects) if not p.is_shipped()]

    @property
    def needs_depth(self) -> bool:
        for_lights = self.task_plugin.needs_light_distances(self) and not self.draws_depth
        return self.needs_depth_maps or for_lights

    @property
    def needs_depth_maps(self) -> bool:
        """Whether the recipe needs whole depth maps, and not only the depths in a manifest."""
        return self.renders_from_depth or "depth" in self.layers

    @property
    def renders_from_depth(self) -> bool:
        """Whether the task or an effect reads the distance at every pixel."""
        return any(plugin.needs_depth for plugin in (self.task_plugin, *self.user_effects))

    @property
    def draws_depth(self) -> bool:
        """Whether the lights' distances are drawn at random, since no depth is given."""
        return not (self.depth.model or self.depth.path)

    @property
    def needs_flares(self) -> bool:
        return self.task_plugin.needs_flares(self)

    @property
    def layers(self) -> tuple[Layer, ...]:
        return self.storage.layers or self.task_plugin.default_layers

    @property
    def layers_add_up(self) -> bool:
        """Whether the target and the flare layer sum to the input in linear light."""
        return self.task_plugin.layers_add_up(self)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        task = self.task_plugin
        if self.task in HAZE_MODEL_TASKS:
            raise ValueError(f"for this haze, write `task: haze` and `haze.model: {self.task}`")
        if lacking := set(self.layers) - {*task.default_layers, *task.optional_layers}:
            raise ValueError(
                f"{self.task} has no {' or '.join(sorted(lacking))} layer: take it out of "
                "storage.layers"
            )
        photos = self.backgrounds
        if self.splits.take_all and photos.generate and not photos.are_all_scenes:
            raise ValueError("a split of `all` uses each photo once, so scenes cannot be mixed in")
        if self.splits.take_all and self.backgrounds.mix:
            raise ValueError(
                "a split of `all` uses each photo once, so backgrounds.mix cannot apply"
            )
        return self
