"""Scattering flares of our own: glare, shimmer, streaks and a light, from a seed and a number.

The parts add up to one field of brightness in encoded units, which is tinted where it is below 1
and runs to white above.
"""

import colorsys
import functools
import math

import numpy as np
from numpy.typing import NDArray

from flaresynth.optics.arrays import Floats, Pixels, kernel
from flaresynth.synthesis.flare.cleaning import smoothstep
from flaresynth.synthesis.flare.draw import ASSET_SIZE
from flaresynth.synthesis.randomness import Draws

GENERATOR_VERSION = 1
"""Raise it, with a changelog line, for any change to generated flares or ghosts."""

Field = NDArray[np.float32]

_CENTRE = (ASSET_SIZE - 1) / 2
_ANGLES = 8192
_RADIUS_STEPS = 4
_RADII = np.arange(1024 * _RADIUS_STEPS) / _RADIUS_STEPS
_TURN = np.arange(_ANGLES) * (math.tau / _ANGLES)
_TONE_STEPS, _WHITE = 1024, 2
_DECAY_STEPS = 256
_DECAY = np.append(np.exp(-np.arange(8 * _DECAY_STEPS) / _DECAY_STEPS), 0).astype(np.float32)


def generate_flare(seed: int, number: int) -> tuple[Pixels, Pixels]:
    """A 1440 px flare that includes its light, and the light alone."""

    def stage(name: str) -> Draws:
        return Draws("generated flare", seed, number, name)

    core_radius = stage("size").log_uniform(3.5, 20)
    direction = stage("direction").uniform(0, math.pi)
    field = np.empty((ASSET_SIZE, ASSET_SIZE), np.float32)
    glare = _glare(stage("glare"), core_radius, direction)
    rays = _shimmer(stage("shimmer"), core_radius)
    _radial_parts(field, *_polar_grid(), *glare, rays, _DECAY)
    _add_streaks(field, stage("streaks"), core_radius, direction)
    box, lamp = _add_lamp(field, stage("lamp"), core_radius)

    flare = np.empty((ASSET_SIZE, ASSET_SIZE, 3), np.uint8)
    _tone(field, _tones(stage("colour")), _polar_grid()[0], _halo(stage("halo")), flare)
    light = np.zeros_like(flare)
    light[box, box] = np.rint(flare[box, box] * lamp[..., None])
    return flare, light


def lamp_colour(draws: Draws) -> Floats:
    """Encoded RGB with a largest channel of 1: sodium, warm or cool white, or any hue."""
    hues, saturations = [
        ((0.05, 0.13), (0.55, 0.95)),
        ((0.03, 0.17), (0.08, 0.4)),
        ((0.52, 0.75), (0.1, 0.5)),
        ((0.0, 1.0), (0.45, 0.95)),
    ][draws.weighted([0.22, 0.2, 0.2, 0.38])]
    return np.array(colorsys.hsv_to_rgb(draws.uniform(*hues), draws.uniform(*saturations), 1))


@functools.cache
def _polar_grid() -> tuple[NDArray[np.uint16], NDArray[np.uint16]]:
    """Each pixel's index into `_RADII` and into `_TURN`."""
    axis = np.arange(ASSET_SIZE) - _CENTRE
    radius = np.rint(np.hypot(axis, axis[:, None]) * _RADIUS_STEPS)
    angle = np.rint(np.arctan2(axis[:, None], axis) / math.tau * _ANGLES) % _ANGLES
    return radius.astype(np.uint16), angle.astype(np.uint16)


def _glare(draws: Draws, core_radius: float, direction: float) -> tuple[Floats, Floats]:
    """By radius: the part that is even all round and the part that varies; then by angle."""
    width = core_radius + draws.log_uniform(8, 90)
    glow = draws.uniform(0.35, 0.85) * (1 + (_RADII / width) ** 2) ** -draws.uniform(0.4, 1.0)
    reach = min(width * draws.uniform(3, 10), 700)
    rim = 0.08 if draws.chance(0.25) else 0.9  # some lenses end the glare in a visible disc
    glow *= smoothstep((1 - _RADII / reach) / rim)
    veil = draws.uniform(0.04, 0.2) * draws.chance(0.4) * smoothstep(1 - _RADII / 720)
    # The glare is often missing beside the main streak.
    beside = np.sin(_TURN - direction) / draws.uniform(0.15, 0.5)
    by_angle = 1 - draws.uniform(0.4, 0.9) * draws.chance(0.35) * np.exp(-(beside**2))
    varying = glow * smoothstep(_RADII / (2 * core_radius + 20)) + veil
    return np.stack([glow + veil - varying, varying]), by_angle * (1 + 0.06 * _ripple(draws, 4))


def _ripple(draws: Draws, waves: int) -> Floats:
    """Smooth noise round the circle, of unit variance."""
    spectrum = np.zeros(_ANGLES // 2 + 1, complex)
    spectrum[1 : waves + 1] = [complex(draws.normal(), draws.normal()) for _ in range(waves)]
    noise = np.fft.irfft(spectrum)
    return np.asarray(noise / noise.std())


def _shimmer(draws: Draws, core_radius: float) -> Floats:
    """By angle: each ray's brightness, and its decay per step of `_RADII`."""
    ripple = _ripple(draws, round(draws.log_uniform(14, 160)))
    rays = smoothstep((ripple + 1) / 3.5).astype(np.float64)
    brightness = draws.uniform(0.15, 0.7) * draws.chance(0.85) * rays
    length = (core_radius + draws.log_uniform(12, 90)) * (0.6 + 0.7 * rays)
    blades, phase, sharpness = draws.integer(3, 9), draws.uniform(0, math.pi), draws.uniform(8, 60)
    spikes = draws.chance(0.25) * np.abs(np.cos(blades * _TURN + phase)) ** sharpness
    brightness += draws.uniform(0.25, 0.6) * spikes
    length *= 1 + 0.6 * spikes
    return np.stack([brightness, _DECAY_STEPS / _RADIUS_STEPS / np.minimum(length, 130)])


def _add_streaks(field: Field, draws: Draws, core_radius: float, direction: float) -> None:
    for number in range(draws.weighted([0.08, 0.52, 0.22, 0.12, 0.06])):
        angle = direction + (draws.uniform(0.15, math.pi - 0.15) if number else 0)
        width = draws.log_uniform(1.2, 3 + 0.5 * core_radius)
        fan = draws.log_uniform(0.004, 0.1) * draws.chance(0.7)
        brightness = draws.uniform(0.45, 1.1) * (draws.uniform(0.4, 1) if number else 1)
        length = draws.uniform(330, 760)
        for side in (0, math.pi):
            shape = (
                width,
                fan,
                length * draws.uniform(0.75, 1),
                brightness * draws.uniform(0.7, 1),
            )
            _add_streak(field, math.cos(angle + side), math.sin(angle + side), *shape, _DECAY)


def _add_lamp(field: Field, draws: Draws, radius: float) -> tuple[slice, Field]:
    """Add an oval lamp and its bloom. Returns the square that they cover, and the lamp's mask."""
    reach = math.ceil(10 * radius)
    box = slice(ASSET_SIZE // 2 - reach, ASSET_SIZE // 2 + reach)
    axis = np.arange(-reach, reach) + 0.5
    turn, stretch = draws.uniform(0, math.pi), 1 + draws.uniform(0, 1) ** 3
    along = (axis * math.cos(turn) + axis[:, None] * math.sin(turn)) / stretch
    across = axis[:, None] * math.cos(turn) - axis * math.sin(turn)
    outside = np.maximum(np.hypot(along, across) / radius - 1, 0)
    field[box, box] += _WHITE * np.exp(-outside / draws.uniform(0.15, 0.5))
    return box, smoothstep(1 - outside / draws.uniform(0.5, 0.9))


def _tones(draws: Draws) -> Field:
    """The colour, from 0 to 255, at each brightness."""
    level = np.arange(_WHITE * _TONE_STEPS + 1)[:, None] / _TONE_STEPS
    colour = lamp_colour(draws)
    whiteness = smoothstep((level - draws.uniform(0.3, 0.6)) / 1.4)
    shoulder = np.tanh(1.1 * level) / np.tanh(1.1 * _WHITE)
    return np.asarray(255 * shoulder * (colour + (1 - colour) * whiteness), np.float32)


def _halo(draws: Draws) -> Field:
    """By radius, a faint ring whose size follows the wavelength."""
    radii = draws.uniform(70, 260) * np.array([1.1, 1.0, 0.9])
    ring = np.exp(-(((_RADII[:, None] / radii - 1) / draws.uniform(0.08, 0.18)) ** 2))
    return np.asarray(draws.uniform(6, 22) * draws.chance(0.15) * ring, np.float32)


@kernel
def _radial_parts(
    field: Field,
    radii: NDArray[np.uint16],
    angles: NDArray[np.uint16],
    glare: Floats,
    glare_by_angle: Floats,
    rays: Floats,
    decay: Field,
) -> None:
    for y in range(len(field)):
        for x in range(len(field)):
            radius, angle = radii[y, x], angles[y, x]
            ray = rays[0, angle] * decay[min(int(radius * rays[1, angle]), len(decay) - 1)]
            field[y, x] = glare[0, radius] + glare[1, radius] * glare_by_angle[angle] + ray


@kernel
def _add_streak(
    field: Field,
    cos: float,
    sin: float,
    width: float,
    fan: float,
    length: float,
    brightness: float,
    decay: Field,
) -> None:
    """One ray from the centre, which widens and fades along its length."""
    for y in range(len(field)):
        for x in range(len(field)):
            along = (x - _CENTRE) * cos + (y - _CENTRE) * sin
            across = abs((y - _CENTRE) * cos - (x - _CENTRE) * sin)
            spread = width + fan * along
            if along < 0 or along >= length or across >= 8 * spread:
                continue
            offset = across / spread
            core = decay[min(int(offset * offset * _DECAY_STEPS), len(decay) - 1)]
            profile = 0.8 * core + 0.2 * decay[int(offset * _DECAY_STEPS)]
            left = 1 - along / length
            fading = left * (0.45 + 0.55 * left) * math.sqrt(math.sqrt(width / spread))
            field[y, x] += brightness * profile * fading


@kernel
def _tone(field: Field, tones: Field, radii: NDArray[np.uint16], halo: Field, out: Pixels) -> None:
    for y in range(len(field)):
        for x in range(len(field)):
            step = min(int(field[y, x] * _TONE_STEPS), len(tones) - 1)
            for c in range(3):
                out[y, x, c] = min(tones[step, c] + halo[radii[y, x], c] + 0.5, 255)
