"""Every recipe key, with its default, its limits and its documentation.

Lengths are in pixels of a 512 px sample, and scale with the sample's size.
"""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
DepthKind = Literal["disparity", "distance"]
Law = Literal["mean_depth", "mean_illuminance", "off"]
CollectionKind = Literal["flare7k", "flare_r", "flarex", "wu", "generated", "other"]

MAX_SIDE = 8192
MAX_SAMPLES = 10**10
MAX_GENERATED = 100_000


def _as_pair(value: Any) -> Any:
    if isinstance(value, list | tuple):
        if len(value) == 2:
            return tuple(value)
    elif isinstance(value, int | float):
        return (value, value)
    raise ValueError("give one number, or two in square brackets such as [20, 100]")


def _ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("a range is [low, high], the lower number first")
    return pair


def _false_is_off(value: Any) -> Any:
    # Older YAML writers save `off` as `false`.
    return "off" if value is False else value


def _number(low: float, high: float) -> Any:
    return Field(ge=low, le=high, strict=True, allow_inf_nan=False)


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value  # 1e6


Whole = Annotated[int, Field(strict=True), BeforeValidator(_whole)]
Pair = BeforeValidator(_as_pair)
Ordered = AfterValidator(_ordered)
Probability = Annotated[float, _number(0, 1)]
Weight = Annotated[float, _number(0, 1e6)]
Count = Annotated[Whole, Field(ge=0, le=MAX_SAMPLES)]
Seed = Annotated[Whole, Field(ge=0, lt=2**64)]
_Side = Annotated[Whole, Field(ge=16, le=MAX_SIDE)]
_Lights = Annotated[Whole, Field(ge=1, le=16)]
_Gamma = Annotated[float, _number(1, 3)]
_Gain = Annotated[float, _number(0, 10)]
_Rotation = Annotated[float, _number(-360, 360)]
_Scale = Annotated[float, _number(0.1, 10)]
_Shear = Annotated[float, _number(-60, 60)]
_Sigma = Annotated[float, _number(0, 10)]
_Fov = Annotated[float, _number(1, 170)]
_Steepness = Annotated[float, _number(0.1, 50)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True
    )


class Splits(Section):
    train: Count = 24000
    """Samples in the train split."""
    val: Count = 0
    """Samples in the validation split. 0 leaves it out, and holds out no files."""
    test: Count = 0
    """Samples in the test split. 0 leaves it out, and holds out no files."""

    def counts(self) -> dict[Split, int]:
        return {split: getattr(self, split) for split in SPLITS if getattr(self, split)}

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not self.counts():
            raise ValueError("every split has 0 samples; give at least one a size")
        return self


class Backgrounds(Section):
    path: str | None = None
    """Folder or URL of the photos, subfolders included."""
    builtin: bool = False
    """Where there is no `path`, use the public-domain and CC0 photos that scikit-image ships."""
    fit: Literal["crop", "resize"] = "crop"
    """`crop` keeps the photo's scale and mirrors its borders if it is too small. `resize` first
    scales it to just cover the sample."""
    flip_x: Probability = 0.5
    """Probability of a left-right flip."""
    flip_y: Probability = 0.5
    """Probability of an upside-down flip."""
    noise: Annotated[float, _number(0, 1)] = 0.01
    """Gaussian noise in linear light has σ = `noise` · χ²(1)."""
    gain: Annotated[tuple[_Gain, _Gain], Pair, Ordered] = (0.5, 1.2)
    """Exposure factor in linear light."""


class Weights(Section):
    flare7k: Weight = 1.0
    """How often a Flare7K flare is drawn, relative to the other collections found. 0 leaves the
    collection out."""
    flare_r: Weight = 1.0
    """The same for Flare-R."""
    flarex: Weight = 1.0
    """The same for FlareX."""
    wu: Weight = 1.0
    """The same for the flares of Wu et al."""
    generated: Weight = 1.0
    """The same for generated flares."""
    other: Weight = 1.0
    """The same for any other flares."""


class Flares(Section):
    path: str | None = None
    """Folder or URL of a flare library. Replaces an inherited `generate`."""
    generate: Annotated[Whole, Field(ge=1, le=MAX_GENERATED)] | None = None
    """Use this many generated flares. Replaces an inherited `path`."""
    seed: Seed = 0
    """Seed of the generated flares, apart from the samples' seed."""
    weights: Weights = Weights()
    reflective: Probability = 1.0
    """Probability of adding a reflective flare (ghosts), where the collection has them."""
    rotation: Annotated[tuple[_Rotation, _Rotation], Pair, Ordered] = (0, 360)
    """Rotation of each copy, in degrees."""
    scale: Annotated[tuple[_Scale, _Scale], Pair, Ordered] = (0.8, 1.5)
    """Scale of each copy."""
    shear: Annotated[tuple[_Shear, _Shear], Pair, Ordered] = (-20, 20)
    """Shear of each copy along x, in degrees."""
    shift: Annotated[float, _number(0, 1440)] = 300.0
    """Largest shift of each copy. A smaller flare with a light file shifts by this many 1440ths of
    its own width and height."""
    flip: Probability = 0.5
    """Probability of flipping a copy, along each axis."""
    blur: Annotated[tuple[_Sigma, _Sigma], Pair, Ordered] = (0.1, 3)
    """σ of the Gaussian blur on the flare. The light is not blurred."""
    blur_radius: Annotated[Whole, Field(ge=0, le=50)] = 10
    """Largest radius of that blur: 10 is 21 taps."""
    fade: Annotated[float, _number(0, 720)] = 128.0
    """Width over which a flare fades to black at its borders, in pixels of its file."""
    black_percentile: Annotated[float, _number(0, 50)] = 5.0
    """For flares with no light file: the percentile taken as black."""
    core_threshold: Annotated[float, _number(0.1, 0.99)] = 0.9
    """For flares with no light file: the light is the core above this fraction of the peak."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.path and self.generate:
            raise ValueError("give either `path` or `generate`, not both")
        return self


class Depth(Section):
    model: str = "Intel/dpt-large"
    """A transformers depth model: a Hugging Face name or a folder."""
    revision: str | None = None
    """The model's branch, tag or commit. `Intel/dpt-large` is pinned by default."""
    path: str | None = None
    """Folder or URL of your own depth maps. Takes precedence over `model`."""
    kind: DepthKind | None = None
    """`disparity` (larger is nearer) or `distance` (larger is farther). Needed with `path`;
    otherwise read from the model."""
    far_ratio: Annotated[float, _number(1, 1000)] = 4.0
    """For disparity: how many times farther the farthest pixel is than the nearest."""
    max_gain: Annotated[float, _number(1, 1e6)] = 9.0
    """For distance: the largest gain of a light."""


class Lights(Section):
    count: Annotated[tuple[_Lights, _Lights], Pair, Ordered] = (1, 3)
    """Copies of the flare in a sample."""
    fov: Annotated[tuple[_Fov, _Fov], Pair, Ordered] = (20, 100)
    """Horizontal field of view, in degrees."""
    law: Annotated[Law, BeforeValidator(_false_is_off)] = "mean_depth"
    """The illumination law: `mean_depth`, `mean_illuminance`, or `off` for a gain of 1."""


class Composite(Section):
    mode: Literal["clipped", "convex"] = "clipped"
    """`clipped` adds and clips. `convex` blends by the flare's brightness."""
    steepness: Annotated[tuple[_Steepness, _Steepness], Pair, Ordered] = (3, 7)
    """Slope of the convex blend's sigmoid."""


class Storage(Section):
    shard_size: Annotated[Whole, Field(ge=1, le=65536)] | None = None
    """Samples in a shard. By default about 150 MB of pixels: 64 samples at 512 px."""


class Recipe(Section):
    """Everything that decides a dataset's pixels, and how many samples are stored."""

    name: Annotated[str, Field(min_length=1, max_length=100)] = "dataset"
    """Names the default output folder. In a file, it defaults to the file's name."""
    seed: Seed = 0
    """Seed of every random choice in the samples."""
    size: Annotated[tuple[_Side, _Side], Pair] = (512, 512)
    """Side of a sample, or `[width, height]`."""
    splits: Splits = Splits()
    holdout: Annotated[float, _number(0, 0.45)] = 0.05
    """Fraction of the photos and flares that each of `val` and `test` keeps to itself; at least
    one file."""
    skip_unreadable: bool = False
    """Leave out files that cannot be read, and list them in the manifest."""
    gamma: Annotated[tuple[_Gamma, _Gamma], Pair, Ordered] = (1.8, 2.2)
    """Linear light is the encoded value to this power."""
    backgrounds: Backgrounds = Backgrounds()
    flares: Flares = Flares()
    depth: Depth = Depth()
    lights: Lights = Lights()
    composite: Composite = Composite()
    storage: Storage = Storage()

    @property
    def needs_depth(self) -> bool:
        """A lone light's gain is cos θ whatever its depth."""
        return self.lights.law != "off" and self.lights.count[1] > 1
