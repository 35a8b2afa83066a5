"""The keys of haze recipes. Distances are in metres."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from flaresynth.keys import Ordered, Pair, Probability, Section, Whole, number

_Density = Annotated[float, number(0, 1)]
_Metres = Annotated[float, number(0.01, 10_000)]
_Lamps = Annotated[Whole, Field(ge=0, le=16)]
_Power = Annotated[float, number(0.01, 100)]
_Share = Annotated[float, number(0, 10)]
_Anisotropy = Annotated[float, number(0, 0.9)]
_Fraction = Annotated[float, number(0.01, 1)]
_Forward = Annotated[float, number(0.1, 0.95)]
_Thickness = Annotated[float, number(0.001, 10)]
_Strength = Annotated[float, number(0, 3)]
_Shift = Annotated[float, number(-2, 2)]
_Contrast = Annotated[float, number(0.2, 3)]
_Pixels = Annotated[float, number(0, 50)]


class Lamps(Section):
    count: Annotated[tuple[_Lamps, _Lamps], Pair, Ordered] = (2, 8)
    """Number of lamps that are added to a sample. With 0, the photo keeps its own light and
    exposure."""
    distance: Annotated[tuple[_Fraction, _Fraction], Pair, Ordered] = (0.5, 0.95)
    """Distance of a lamp, as a fraction of the distance of the surface behind it."""
    farthest: _Metres = 60.0
    """Largest distance of a lamp, in metres."""
    tries: Annotated[Whole, Field(ge=1, le=16)] = 3
    """Number of random positions that are tried for each lamp. The one with the farthest surface
    behind it is used, because real lamps stand in open space."""
    radius: Annotated[tuple[_Metres, _Metres], Pair, Ordered] = (0.1, 0.3)
    """Radius of a lamp, in metres. A near lamp is made smaller, so that its radius is at most 2% of
    the sample's short side."""
    power: Annotated[tuple[_Power, _Power], Pair, Ordered] = (0.3, 3)
    """Intensity of a lamp, relative to the other lamps. It is drawn on a log scale."""
    alike: Probability = 0.0
    """Probability that a lamp has the same colour as the first lamp, as lamps in one street do."""
    hue: Probability = 0.2
    """Probability that a lamp has a saturated colour of any hue, instead of a street lamp's
    colour."""
    warmth: Annotated[tuple[_Share, _Share], Pair, Ordered] = (0, 0)
    """How far a street lamp's colour is shifted towards the orange of a sodium lamp. 0 leaves it
    unchanged, and 1 turns white into that orange."""


class Lit(Section):
    """The keys of the `lit` model, in which the fog takes its light from the picture.

    The keys from `exposure` on vary the picture itself, unless it is a night photo.
    """

    clear: Probability = 0.15
    """Probability that a sample has no fog, which teaches a network to leave clear photos alone."""
    thickness: Annotated[tuple[_Thickness, _Thickness], Pair, Ordered] = (0.3, 1.1)
    """Optical thickness of the fog at the picture's typical distance, so that one range suits both
    rooms and streets. A thickness of 0.7 lets half of the light through. It is drawn on a log
    scale."""
    gap: Annotated[tuple[Probability, Probability], Pair, Ordered] = (0.3, 1)
    """Distance at which the fog begins outdoors, as a fraction of the picture's typical distance.
    Nearer things keep their black, as they do where no lamp lights the air near the camera."""
    brightness: Annotated[tuple[_Power, _Power], Pair, Ordered] = (1.5, 3.1)
    """Brightness of thick fog, as a multiple of the picture's mean in linear light. It is drawn on
    a log scale."""
    outdoor_gain: Annotated[tuple[_Power, _Power], Pair, Ordered] = (1, 1)
    """Factor by which fog outdoors is thicker and brighter than in a room. The picture's exposure
    is divided by it, in both the input and the target. It is drawn on a log scale."""
    halos: Annotated[tuple[Probability, Probability], Pair, Ordered] = (0.1, 0.9)
    """Fraction of the fog's light that comes straight from lamps, and so forms halos. The rest has
    been scattered many times, and lifts black everywhere. Outdoors, most of that rest is halos
    too."""
    unseen_lamps: Annotated[tuple[_Lamps, _Lamps], Pair, Ordered] = (0, 2)
    """Number of lamps outside the frame that also light the fog."""
    uneven: Annotated[tuple[_Strength, _Strength], Pair, Ordered] = (0.05, 0.35)
    """How much the fog's brightness varies across the image, as the standard deviation of its
    natural logarithm. Outdoors it is 2.5 times as large."""
    blue: Annotated[tuple[_Shift, _Shift], Pair, Ordered] = (0, 0.45)
    """How much more blue than red the fine haze in a room scatters, as the natural logarithm of the
    ratio. Outdoors, fog has large drops, which scatter all colours alike."""
    exposure: Annotated[tuple[_Power, _Power], Pair, Ordered] = (1, 1)
    """Factor on the picture's linear light, in both the input and the target. It is drawn on a log
    scale."""
    contrast: Annotated[tuple[_Contrast, _Contrast], Pair, Ordered] = (1, 1)
    """Power to which the picture's linear light is raised, in both the input and the target. The
    picture's mean is kept. It is drawn on a log scale."""
    cast: Annotated[tuple[_Share, _Share], Pair, Ordered] = (0, 0)
    """How strongly both the input and the target take on the colour of a random lamp. 0 keeps the
    picture's colours, and 1 looks as if that lamp were the only light. It is much weaker
    indoors, and in a sample with no fog."""
    shading: Annotated[tuple[_Strength, _Strength], Pair, Ordered] = (0, 0)
    """Strength of the shadows, and of the pools of light around lamps, that both the input and the
    target get. It is the natural logarithm of a brightness factor, and 0 adds none."""
    editing: Annotated[tuple[Probability, Probability], Pair, Ordered] = (0, 0)
    """How strongly a foggy outdoor sample is edited, as photographers do: its black level is set
    from the foggy frame, and its contrast is raised. The target gets the same tone curve."""


class Haze(Section):
    model: Literal["physical", "lit", "nhr"] = "physical"
    """The haze model. `physical` adds lamps to a photo, and simulates how fog scatters their light.
    `lit` adds fog to a picture that is lit already, and its target is that picture. It reads
    `haze.lit`, `haze.near`, `haze.far` and `haze.patchy`. `nhr` is the simple model of Zhang et
    al., which reads only `haze.target` and the keys that begin with `haze.nhr_`."""
    target: Literal["clear", "night"] = "clear"
    """What the target shows. `clear` is the original photo. `night` is the scene under the same
    lamps, but with no haze."""
    near: Annotated[tuple[_Metres, _Metres], Pair, Ordered] = (2, 5)
    """Distance of the nearest surface, in metres. It applies only if the depth map has no unit."""
    far: Annotated[tuple[_Metres, _Metres], Pair, Ordered] = (60, 200)
    """Distance of the farthest surface, in metres. It applies only if the depth map has no unit."""
    fog: Annotated[tuple[_Density, _Density], Pair, Ordered] = (0.005, 0.05)
    """Density of the fog, as the scattering coefficient β, per metre. The visibility is 3.9/β
    metres. It is drawn on a log scale, unless the range starts at 0."""
    patchy: Probability = 0.3
    """Largest fraction by which the fog's density varies across the image. 0 gives uniform fog."""
    anisotropy: Annotated[tuple[_Anisotropy, _Anisotropy], Pair, Ordered] = (0.3, 0.8)
    """How strongly the fog scatters light forwards, as the Henyey–Greenstein parameter g. 0
    scatters equally in all directions."""
    lamps: Lamps = Lamps()
    ambient: Annotated[tuple[_Share, _Share], Pair, Ordered] = (0.05, 0.3)
    """Ambient light that falls on every surface, relative to the mean light from the lamps."""
    airlight: Annotated[tuple[_Share, _Share], Pair, Ordered] = (0.2, 1)
    """Brightness of the fog from sky glow and multiple scattering, relative to the mean light from
    the lamps. With no lamps, it is relative to twice the photo's mean light."""
    level: Annotated[tuple[_Fraction, _Fraction], Pair, Ordered] = (0.15, 0.4)
    """Exposure of the foggy scene under its lamps, as its median luma after gamma encoding, from 0
    (black) to 1 (white). In a generated scene, it is the most that the halos alone may reach."""
    black: Annotated[tuple[Probability, Probability], Pair, Ordered] = (0, 0)
    """Fraction of the light in the darkest areas that is subtracted from the whole image, as a
    camera does when it sets its black level."""
    glow: Annotated[tuple[_Share, _Share], Pair, Ordered] = (1, 2)
    """Strength of the glow around the photo's own lights, as a factor on their light in thick fog.
    Thinner fog gives less glow."""
    glow_radius: Annotated[tuple[_Fraction, _Fraction], Pair, Ordered] = (0.1, 0.4)
    """Radius of the glow around the photo's own lights, as a fraction of the sample's short
    side."""
    glow_forward: Annotated[tuple[_Forward, _Forward], Pair, Ordered] = (0.2, 0.5)
    """Forward scattering parameter q of the glow's point spread function. Higher values give a
    narrower glow."""
    bloom: Annotated[tuple[Probability, Probability], Pair, Ordered] = (0.05, 0.3)
    """Fraction of the light above white that the lens spreads around bright areas as bloom."""
    flare: Probability = 0.5
    """Probability of adding lens flare to the brightest lamps. The sections `flares` and `lights`
    set how it looks."""
    motion: Probability = 0.3
    """Probability of motion blur."""
    motion_length: Annotated[tuple[_Pixels, _Pixels], Pair, Ordered] = (3, 11)
    """Length of the motion blur, in pixels of a 512 px sample."""
    lit: Lit = Lit()
    nhr_falloff: Annotated[tuple[Probability, Probability], Pair, Ordered] = (0.5, 0.9)
    """Fraction of the light that is lost at the pixel farthest from the light's centre, in the
    `nhr` model."""
    nhr_transmission: Probability = 0.4
    """Fraction of the farthest surface's light that passes through the haze, in the `nhr` model."""

    @model_validator(mode="after")
    def _near_is_nearer(self) -> Self:
        if self.near[1] > self.far[0]:
            raise ValueError(
                f"near goes up to {self.near[1]:g} m, which is beyond far's {self.far[0]:g} m. "
                "Lower haze.near or raise haze.far"
            )
        return self
