"""Generates scattering flares from a seed and a number.

A flare is a lamp, the glare around it, and up to four streaks. All of it is computed in linear
light, with white at 1. The ranges follow measurements of real night photos, and lengths are in
pixels of a 512 px sample.
"""

import functools
import math

import cv2
import numpy as np

from flaresynth.optics.arrays import Floats, Pixels, kernel
from flaresynth.synthesis.flares import ASSET_SIZE, CORE_POWER
from flaresynth.synthesis.flares.cleaning import smoothstep
from flaresynth.synthesis.flares.generating.diffraction import Field, diffraction_grain
from flaresynth.synthesis.flares.generating.lamp_shapes import LampShape, lamp_colour, lamp_shape
from flaresynth.synthesis.flares.generating.streaks import SIDE, cell_radii, streak
from flaresynth.synthesis.randomness import Draws

GENERATOR_VERSION = 3
"""Raise it, with a changelog line, for any change to generated flares or ghosts."""

LAMP_PEAK = 20
"""The light that level 255 stands for. A `lights.peak` of this value recovers it."""

_STREAK_COUNT_WEIGHTS = (0.1, 0.62, 0.2, 0.06, 0.02)
_TABLE_STEPS = 1024  # Entries of the encoding table per unit of the square root of the light.


def generate_flare(seed: int, number: int) -> tuple[Pixels, Pixels]:
    """Return a 1440 px flare that includes its light, and the light as a clean lens shows it."""

    def stage(name: str) -> Draws:
        return Draws("generated flare", seed, number, name)

    lamp, lens = lamp_shape(stage("lamp")), stage("wipes")
    colour = lamp_colour(stage("colour")) ** 2
    streak_count = lens.weighted(_STREAK_COUNT_WEIGHTS)
    glare = _glare(stage("glare"), lamp.radius, has_streaks=streak_count > 0)
    scattered = glare[..., None] * diffraction_grain(stage("grain"), SIDE)
    scattered *= (colour ** lens.uniform(0.7, 1.6)).astype(np.float32)
    emitter = _emitter(lens, lamp)
    for index in range(streak_count):
        scattered += streak(stage(f"streak {index}"), emitter, colour, is_main=index == 0)
    scattered *= _border_fade()[..., None]
    # A sensor's channels leak into each other, so bright flare turns white.
    brightness = cv2.transform(scattered, np.full((1, 3), 1 / 3))
    scattered += 0.5 * np.maximum(brightness - 0.25, 0)[..., None]

    total = np.asarray(cv2.resize(scattered, (ASSET_SIZE, ASSET_SIZE)), np.float32)
    clean = _through_a_clean_lens(stage("bloom"), lamp, colour)
    box = (slice((ASSET_SIZE - len(clean)) // 2, (ASSET_SIZE + len(clean)) // 2),) * 2
    total[box] += clean
    light = np.zeros(total.shape, np.uint8)
    light[box] = encode_light(clean)
    return encode_light(total), light


@functools.cache
def _border_fade() -> Field:
    return smoothstep((1 - cell_radii() / (ASSET_SIZE / 2)) / 0.35)


def _emitter(draws: Draws, lamp: LampShape) -> Field:
    """Return the shape that blurs the streaks, on the grid and with a sum of 1.

    Most of what looks white is overexposed glow, so the part that emits the light is smaller.
    """
    share = draws.uniform(0.15, 0.5) if lamp.is_globe else draws.uniform(0.4, 1)
    zoom = share * SIDE / ASSET_SIZE
    shape = cv2.resize(lamp.mask, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    return np.asarray(shape / shape.sum(), np.float32)


def _glare(draws: Draws, lamp_radius: float, has_streaks: bool) -> Field:
    """Return a tight, a near and a far glow, each of which falls off as (1 + (r/s)²)^−p."""
    # Grease that is wiped into fine grooves can send nearly all its light into the streaks.
    is_faint = has_streaks and draws.chance(0.5)
    height = draws.log_uniform(0.001, 0.04) if is_faint else draws.log_uniform(0.1, 0.9)
    tight = draws.log_uniform(0.05, 0.8) * height**0.4
    radii = np.arange(ASSET_SIZE, dtype=np.float32)
    profile = np.zeros_like(radii)
    for peak, width, power in (
        (tight, lamp_radius * draws.uniform(1, 2) + 8, draws.uniform(1.2, 2)),
        (height, lamp_radius + draws.log_uniform(40, 200), draws.uniform(1.7, 3.2)),
        (height * draws.log_uniform(0.001, 0.04), draws.uniform(150, 400), 1.5),
    ):
        profile += peak * (1 + (radii / width) ** 2) ** -power
    # A smear scatters more in one direction, so the glare is an ellipse.
    squeeze, middle = 1 + 0.6 * draws.unit() ** 2, (SIDE - 1) / 2
    affine = cv2.getRotationMatrix2D((middle, middle), draws.uniform(0, 180), 1)
    affine[0] *= squeeze
    affine[0, 2] -= (squeeze - 1) * middle
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    glare = cv2.warpAffine(profile[cell_radii()], affine, (SIDE, SIDE), flags=flags)
    return np.asarray(glare, np.float32)


def _through_a_clean_lens(draws: Draws, lamp: LampShape, colour: Floats) -> Field:
    """Return the white lamp, in the coloured bloom that even a clean lens gives it."""
    width = (3 + 0.5 * lamp.radius) * draws.log_uniform(0.5, 1.8)
    reach = math.ceil(7 * width)
    padded = np.pad(lamp.mask, reach)
    outside = cv2.distanceTransform((padded < 0.5).astype(np.uint8), cv2.DIST_L2, 0)
    bloom = (1 + outside / width) ** -2.5 * smoothstep(1 - outside / reach)
    bloom = bloom * draws.uniform(0.4, 1.1)
    blurred = np.asarray(cv2.GaussianBlur(padded, (0, 0), draws.uniform(0.7, 1.5)), np.float32)
    # The power keeps the blur of so bright a lamp from making it larger.
    core = 1.25 * LAMP_PEAK * (blurred / blurred.max()) ** 4
    return np.asarray(core[..., None] + bloom[..., None] * colour, np.float32)


def encode_light(linear: Field) -> Pixels:
    """Encode at a gamma of 2, with light from 1 to `LAMP_PEAK` squeezed into the top levels."""
    out = np.empty(linear.shape, np.uint8)
    _look_up_roots(linear.reshape(-1), _encoding_table(), out.reshape(-1))
    return out


@functools.cache
def _encoding_table() -> Pixels:
    encoded = np.linspace(0, 1, 2000)
    decoded = encoded**2 * (1 + (LAMP_PEAK - 1) * encoded**CORE_POWER)
    roots = np.arange(math.ceil(_TABLE_STEPS * LAMP_PEAK**0.5) + 1) / _TABLE_STEPS
    return np.asarray(np.rint(255 * np.interp(roots**2, decoded, encoded)), np.uint8)


@kernel
def _look_up_roots(linear: Field, table: Pixels, out: Pixels) -> None:
    for i in range(len(out)):
        out[i] = table[min(int(_TABLE_STEPS * math.sqrt(max(linear[i], 0))), len(table) - 1)]
