"""Every recipe key, with its default, its limits and its documentation.

Lengths are in pixels of a 512 px sample, and scale with the sample's size.
"""

import re
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, cast, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator

from flaresynth.keys import (
    OneOrList,
    Ordered,
    Pair,
    Probability,
    Section,
    Switch,
    Weight,
    Whole,
    number,
)
from flaresynth.plugins.registry import Plugin
from flaresynth.plugins.sections import HAZE_MODEL_TASKS, PluginName, PluginSection
from flaresynth.recipe.haze import Haze
from flaresynth.recipe.unread import CheckedKeys, flat_values, is_within

if TYPE_CHECKING:
    from flaresynth.synthesis.effects.base import Effect
    from flaresynth.synthesis.laws import Law
    from flaresynth.synthesis.tasks.base import Task

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
DepthKind = Literal["disparity", "distance"]
Layer = Literal["input", "target", "flare", "depth", "mask"]
CollectionKind = Literal["flare7k", "flare_r", "flarex", "wu", "generated", "other"]

MIN_SIDE, MAX_SIDE = 16, 8192
MAX_SAMPLES = 10**10
MAX_GENERATED = 100_000


def _as_layers(value: Any) -> Any:
    names = value if isinstance(value, list | tuple) else [value]
    if not all(name in get_args(Layer) for name in names) or "input" not in names:
        raise ValueError("list `input` and any of target, flare, depth and mask, in brackets")
    return [name for name in get_args(Layer) if name in names]


def _check_pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"must be `folder` or a regular expression ({error})") from None
    return text


def _as_subfolder_weights(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    weights = flat_values(value)  # the loader splits a folder's name at its dots, like any key
    for name in weights:
        if not name or ".." in PureWindowsPath(name).parts or PureWindowsPath(name).anchor:
            raise ValueError(f"'{name}' is not a folder within backgrounds.path")
    return {PureWindowsPath(name).as_posix(): weight for name, weight in weights.items()}


Count = Annotated[Whole, Field(ge=0, le=MAX_SAMPLES)] | Literal["all"]
Seed = Annotated[Whole, Field(ge=0, lt=2**64)]
_Side = Annotated[Whole, Field(ge=MIN_SIDE, le=MAX_SIDE)]
_Lights = Annotated[Whole, Field(ge=1, le=16)]
_Gamma = Annotated[float, number(1, 3)]
_Gain = Annotated[float, number(0, 10)]
_Rotation = Annotated[float, number(-360, 360)]
_Scale = Annotated[float, number(0.1, 10)]
_Shear = Annotated[float, number(-60, 60)]
_Sigma = Annotated[float, number(0, 10)]
_Fov = Annotated[float, number(1, 170)]
_Steepness = Annotated[float, number(0.1, 50)]
_Level = Annotated[float, number(0.01, 1)]
_Power = Annotated[float, number(0.5, 3)]
_Strength = Annotated[float, number(0, 3)]
_Factor = Annotated[float, number(0.01, 100)]
_Headroom = Annotated[float, number(1, 100)]
_Levels = Annotated[float, number(0, 50)]
_Focal = Annotated[float, number(10, 1e6)]
_Position = Annotated[float, number(0, 1e5)]
_Length = Annotated[Whole, Field(ge=1, le=100_000)]
_Text = Annotated[str, Field(min_length=1, max_length=200)]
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


class Lists(Section):
    train: str | None = None
    """A text file that lists the photos or subfolders of the train split, one per line, relative to
    `backgrounds.path`. If only other splits have lists, the train split gets the remaining photos.
    Lists take precedence over `backgrounds.group`."""
    val: str | None = None
    """A text file that lists the photos or subfolders of the validation split, one per line,
    relative to `backgrounds.path`."""
    test: str | None = None
    """A text file that lists the photos or subfolders of the test split, one per line, relative to
    `backgrounds.path`."""


class Backgrounds(Section):
    path: str | None = None
    """Folder or URL of the background photos. Its subfolders are included."""
    licence: _Text | None = None
    """Licence of the photos. It is written into the manifest and the dataset card."""
    builtin: bool | Literal["night"] = False
    """Pictures to use if `backgrounds.path` is not set. `true` takes the public-domain and CC0
    photos that come with scikit-image. `night` takes six pictures of generated streets, which are
    treated as photos: their depth and lamps are not known."""
    generate: Annotated[Whole, Field(ge=0, le=MAX_GENERATED)] = 0
    """Number of generated night scenes to use as backgrounds, alone or mixed with the photos. They
    have their own depth and lamps. `--scenes` sets it."""
    seed: Seed = 0
    """Seed of the generated scenes. It is separate from the seed of the samples."""
    homes: Probability = 0.0
    """Fraction of the generated scenes that are small rooms at home, lit by low lamps and strings
    of lights. The others are streets, parks and larger rooms."""
    scene_weight: Annotated[float, number(0.001, 1000)] = 1.0
    """How often a generated scene is drawn, relative to a weight of 1 for all photos together."""
    mix: Annotated[dict[str, Weight], BeforeValidator(_as_subfolder_weights)] = Field(default={})
    """Subfolders of `backgrounds.path`, each with a weight for how often it is chosen, such as
    `{day: 3, night: 1}`. Other subfolders are then not used. By default every photo is equally
    likely."""
    group: Annotated[_Text, AfterValidator(_check_pattern)] | None = None
    """How to group photos that must stay in the same split, such as the frames of one video.
    `folder` groups them by their top subfolder. A regular expression groups them by the text that
    it matches in their relative path, or by the part in parentheses if it has one."""
    clips: bool = False
    """Treat each group of `backgrounds.group` as a video clip. Its frames then share their random
    choices, such as the lens and the fog, so that the clip does not flicker. Only the noise
    differs."""
    lists: Lists = Lists()
    layout: Literal["plain", "auto"] = "plain"
    """How the folder is read. `plain` takes every picture in it. `auto` recognises a KITTI or
    Cityscapes tree, and then takes the left camera's frames with their depth, calibration,
    sequences and splits."""
    whole: bool = False
    """Use each whole photo as a sample, at its own size. Setting `size` in a later file or override
    switches this off."""
    fit: Literal["crop", "resize"] = "crop"
    """How a photo is fitted to the sample's size. `crop` keeps the photo's scale, and mirrors its
    borders if it is too small. `resize` first scales the photo so that it just covers the
    sample."""
    flip_x: Probability = 0.5
    """Probability of flipping the photo from left to right."""
    flip_y: Probability = 0.5
    """Probability of flipping the photo upside down."""
    noise: Annotated[float, number(0, 1)] = 0.01
    """Strength of the Gaussian noise that is added to the photo in linear light, where white is 1.
    Each sample's σ is this value times a random draw from χ²(1)."""
    gain: Annotated[tuple[_Gain, _Gain], Pair, Ordered] = (0.5, 1.2)
    """Exposure factor by which the photo is multiplied in linear light."""

    @property
    def are_all_scenes(self) -> bool:
        """Whether generated scenes are the only backgrounds."""
        return bool(self.generate) and not (self.path or self.builtin)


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
    lamplight: Annotated[tuple[_Gain, _Gain], Pair, Ordered] = (0, 0)
    """Extra light on the surfaces right next to a lamp, as a multiple of the light elsewhere. It
    looks like glare, but it belongs to the scene and so stays in the target."""
    rooms: Probability = 0.0
    """Probability that a graded photo looks like a lit room instead: bright, evenly lit and of low
    contrast. It ignores `grade.level`, `contrast`, `uneven` and `lamplight`."""
    overexposed: Probability = 0.0
    """Probability that a graded photo is overexposed instead, so that its sky or its pale surfaces
    are plain white. A network then learns that a white area need not be flare."""
    glow: Annotated[tuple[_Gain, _Gain], Pair, Ordered] = (0, 0)
    """Glow that the air and a clean lens put around each lamp, which stays in the target. Its peak
    in linear light is about this value times `grade.level`."""
    scenes: Probability = 0.0
    """Factor by which `grade.chance` is multiplied for a generated scene. A scene looks like night
    already, but grading gives it as wide a range of exposure and contrast as photos have."""


class Weights(Section):
    flare7k: Weight = 1.0
    """How often a flare from Flare7K is chosen, relative to the other collections. 0 leaves it
    out."""
    flare_r: Weight = 1.0
    """How often a flare from Flare-R is chosen, relative to the other collections. 0 leaves it
    out."""
    flarex: Weight = 1.0
    """How often a flare from FlareX is chosen, relative to the other collections. 0 leaves it
    out."""
    wu: Weight = 1.0
    """How often a flare from Wu et al. is chosen, relative to the other collections. 0 leaves them
    out."""
    generated: Weight = 1.0
    """How often a generated flare is chosen, relative to the other collections. 0 leaves them
    out."""
    other: Weight = 1.0
    """How often a flare that belongs to no known collection is chosen, relative to the other
    collections. 0 leaves such flares out."""


class Flares(Section):
    path: str | None = None
    """Folder or URL of a flare library. It replaces an inherited `flares.generate`."""
    licence: _Text | None = None
    """Licence of your own flares. It is written into the manifest and the dataset card."""
    captured: bool = False
    """Treat each flare that has no light file as a photo of a lamp in the dark, and remove its
    noise floor. A photo in which no lamp is found is reported and left out."""
    generate: Annotated[Whole, Field(ge=1, le=MAX_GENERATED)] | None = None
    """Number of flares to generate and use instead of a library. It replaces an inherited
    `flares.path`."""
    add_generated: Annotated[Whole, Field(ge=0, le=MAX_GENERATED)] = 0
    """Number of generated flares to add to the library at `flares.path`. `flares.weights` sets how
    often they are chosen."""
    seed: Seed = 0
    """Random seed of the generated flares. It is independent of the samples' `seed`."""
    weights: Weights = Weights()
    reflective: Probability = 1.0
    """Probability of adding a reflective flare (ghosts), if the flare's collection has any."""
    tint_ghosts: bool = False
    """Give ghosts the colour of their lamp, and put them on the line from the lamp through the
    principal point."""
    rotation: Annotated[tuple[_Rotation, _Rotation], Pair, Ordered] = (0, 360)
    """Rotation of each copy of the flare, in degrees."""
    scale: Annotated[tuple[_Scale, _Scale], Pair, Ordered] = (0.8, 1.5)
    """Factor by which each copy of the flare is scaled."""
    shear: Annotated[tuple[_Shear, _Shear], Pair, Ordered] = (-20, 20)
    """Shear of each copy of the flare along the x axis, in degrees."""
    shift: Annotated[float, number(0, 1440)] = 300.0
    """Largest shift of each copy of the flare from the centre, in pixels of a 512 px sample. If a
    flare has a light file and is smaller than 1440 px, the shift is multiplied by its width or
    height divided by 1440."""
    flip: Probability = 0.5
    """Probability of flipping a copy of the flare. Each axis is decided separately."""
    blur: Annotated[tuple[_Sigma, _Sigma], Pair, Ordered] = (0.1, 3)
    """Standard deviation (σ) of the Gaussian blur on the flare, in pixels of a 512 px sample. The
    light source is not blurred."""
    blur_radius: Annotated[Whole, Field(ge=0, le=50)] = 10
    """Largest radius of the flare's blur, in pixels of a 512 px sample. A radius of 10 gives a
    kernel that is 21 pixels wide."""
    veil: Annotated[tuple[Probability, Probability], Pair, Ordered] = (0, 0)
    """Fraction of the whole scene's light that the lens spreads over the image as veiling glare."""
    clean: Probability = 0.0
    """Probability of a clean lens: the lights make no flare, and the input equals the target. It
    applies only to the train split, because such a pair has an infinite PSNR."""
    fade: Annotated[float, number(0, 720)] = 128.0
    """Width of the border in which a flare fades to black, in pixels of the flare's file."""
    black_percentile: Annotated[float, number(0, 50)] = 5.0
    """Percentile of a flare's values that is taken as its black level. It applies only to flares
    with no light file."""
    core_threshold: Annotated[float, number(0.1, 0.99)] = 0.9
    """Fraction of a flare's peak brightness above which its core counts as the light source. It
    applies only to flares with no light file."""

    @property
    def generated(self) -> int:
        return self.generate or self.add_generated

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.path and self.generate:
            raise ValueError(
                "give either `path` or `generate`, not both; `add_generated` mixes them"
            )
        return self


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
    licence: _Text | None = None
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


class Lights(PluginSection):
    plugin_kind = "law"

    count: Annotated[tuple[_Lights, _Lights], Pair, Ordered] = (1, 3)
    """Number of lights in a sample. Each light is one copy of the flare."""
    fov: Annotated[tuple[_Fov, _Fov], Pair, Ordered] = (20, 100)
    """Horizontal field of view of a sample, in degrees. It is used unless `camera.focal_length` or
    `camera.fov` is set."""
    law: Annotated[str, Switch(false="off"), PluginName("law")] = "mean_depth"
    """The law of illumination, which sets each light's gain from its distance and angle:
    `mean_depth`, `mean_illuminance`, `off` (every gain is 1), or a plug-in's name."""
    intensity: Annotated[tuple[_Factor, _Factor], Pair, Ordered] = (1, 1)
    """Factor by which the gains of all lights in a sample are multiplied. It is drawn on a log
    scale."""
    metered: bool = False
    """Scale a sample's gains together, as a camera's automatic exposure does, so that the root of
    the sum of their squares is `lights.intensity`. Lights that make no flare are not counted."""
    peak: _Headroom = 1.0
    """Assumed brightness of a flare's saturated core, as a multiple of white. Above 1, a dim light
    becomes smaller instead of turning grey."""
    aligned: Probability = 0.0
    """Probability that the streaks of all flares in a sample point in about the same directions, as
    they do behind one lens."""
    bare: Probability = 0.0
    """Probability that a light makes no flare. It does not apply to a sample's first light."""
    mixed: Probability = 0.0
    """Probability that a light is warmer or cooler in colour than the sample's first light."""
    on_lamps: Probability = 0.0
    """Probability of placing the flares on a night photo's own lamps, with each lamp's size and
    colour. If there are more flares than lamps, the extra flares are left out."""
    by_brightness: bool = False
    """Where flares are placed on a photo's own lamps, give up to 16 lamps the same flare, with a
    gain that follows from each lamp's brightness. `lights.count` and `lights.law` then apply only
    to added lights."""
    scenes_as_photos: Probability = 0.0
    """Probability that a generated scene gets its flares as a photo does, and not one on each lamp.
    Such samples look less real, but their flares are more varied, which helps training."""
    mirror: Annotated[tuple[Probability, Probability], Pair, Ordered] = (0, 0)
    """Brightness of each light's mirror ghost, as a fraction of the light's own brightness. The
    ghost lies opposite the light, across the principal point."""

    def implied_plugins(self) -> list[str]:
        return [self.law]

    @property
    def law_plugin(self) -> "Law":
        return cast("Law", self.chosen_plugin(self.law))


class Composite(Section):
    mode: Literal["clipped", "convex"] = "clipped"
    """How the flare is combined with the photo. `clipped` adds them and clips at white. `convex`
    blends them, with a weight that grows with the flare's brightness."""
    steepness: Annotated[tuple[_Steepness, _Steepness], Pair, Ordered] = (3, 7)
    """Slope of the sigmoid that turns the flare's brightness into its weight, in `convex` mode."""


class Camera(Section):
    focal_length: Annotated[tuple[_Focal, _Focal], Pair] | None = None
    """Focal length, in pixels of the original photo: one number, or `[fx, fy]`. It is adjusted for
    any crop or resize."""
    fov: _Fov | None = None
    """Horizontal field of view of the original photo, in degrees. Use it instead of
    `camera.focal_length`."""
    principal_point: tuple[_Position, _Position] | None = None
    """Principal point as `[cx, cy]`, in pixels of the original photo, where the first pixel is 0.
    By default it is the photo's centre."""
    frame: tuple[_Length, _Length] | None = None
    """Image size, as `[width, height]` in pixels, at which the focal length and the principal point
    were measured. By default it is the photos' most common size."""
    headroom: Annotated[tuple[_Headroom, _Headroom], Pair, Ordered] = (1, 1)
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
