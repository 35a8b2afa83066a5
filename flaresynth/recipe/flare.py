"""The keys of flares and their lights. Lengths are in pixels of a 512 px sample."""

from typing import TYPE_CHECKING, Annotated, Literal, Self, cast

from pydantic import Field, model_validator

from flaresynth.keys import Ordered, Pair, Probability, Section, Switch, Weight, Whole, number
from flaresynth.plugins.sections import PluginName, PluginSection
from flaresynth.recipe.limits import MAX_GENERATED, Fov, Headroom, Seed, Text

if TYPE_CHECKING:
    from flaresynth.synthesis.laws import Law

CollectionKind = Literal["flare7k", "flare_r", "flarex", "wu", "generated", "other"]

_Lights = Annotated[Whole, Field(ge=1, le=16)]
_Rotation = Annotated[float, number(-360, 360)]
_Scale = Annotated[float, number(0.1, 10)]
_Shear = Annotated[float, number(-60, 60)]
_Sigma = Annotated[float, number(0, 10)]
_Steepness = Annotated[float, number(0.1, 50)]
_Factor = Annotated[float, number(0.01, 100)]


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
    licence: Text | None = None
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


class Lights(PluginSection):
    plugin_kind = "law"

    count: Annotated[tuple[_Lights, _Lights], Pair, Ordered] = (1, 3)
    """Number of lights in a sample. Each light is one copy of the flare."""
    fov: Annotated[tuple[Fov, Fov], Pair, Ordered] = (20, 100)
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
    peak: Headroom = 1.0
    """Assumed brightness of a flare's saturated core, as a multiple of white. Above 1, a dim light
    becomes smaller instead of turning grey."""
    aligned: Probability = 0.0
    """Probability that the streaks of all flares in a sample point in about the same directions, as
    they do behind one lens."""
    bare: Probability = 0.0
    """Probability that a light makes no flare. It does not apply to a sample's first light."""
    mixed: Probability = 0.0
    """Probability that a light is warmer or cooler in colour than the sample's first light."""
    blue: Probability = 0.0
    """Probability that the added lights are deep blue, as LEDs look to a camera that is balanced
    for warm light. Without it, vivid skies in photos teach a network that blue glare is sky."""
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
