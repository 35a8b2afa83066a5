"""The colours of lamps, as display values with a largest channel of 1."""

import colorsys

from flaresynth.synthesis.randomness import Draws, round_to_float32

Colour = tuple[float, ...]
DISPLAY_GAMMA = 2.2
"""The gamma that relates a lamp's displayed colour to its colour in linear light."""

# Measured by Zhang et al. (2020) in night photos: the share, in percent, of green from 0.3 to 1.
_GREEN_SHARES = (
    1.2,
    1.58,
    1.76,
    2.7,
    3.4,
    4.58,
    4.98,
    6.9,
    7.04,
    7.76,
    7.36,
    7.4,
    7.3,
    11.4,
    24.64,
)
_MIN_CHANNEL = 0.004  # so that a lamp's core clips to white
_SODIUM = (1, 0.65, 0.3)


def street_colour(draws: Draws, warmth: float = 0) -> Colour:
    green = 0.3 + 0.05 * draws.weighted(_GREEN_SHARES) + draws.uniform(-0.05, 0.05)
    spread = 0.24 - 0.03 * _clipped((green - 0.6) / 0.15)
    blue = 1.1371 * green - 0.3669 + draws.uniform(-spread, spread)
    return (
        1.0,
        round_to_float32(_clipped(green) * _SODIUM[1] ** warmth),
        round_to_float32(_clipped(blue) * _SODIUM[2] ** warmth),
    )


def saturated_colour(draws: Draws) -> Colour:
    return tuple(
        map(round_to_float32, colorsys.hsv_to_rgb(draws.unit(), draws.uniform(0.3, 0.8), 1))
    )


def any_lamp_colour(draws: Draws) -> Colour:
    """Draw a street lamp's colour or, less often, one of any hue. It is in linear light."""
    is_saturated, warmth = draws.chance(0.3), draws.unit()
    return to_linear(saturated_colour(draws) if is_saturated else street_colour(draws, warmth))


def to_linear(shown: Colour) -> Colour:
    return tuple(round_to_float32(max(channel**DISPLAY_GAMMA, _MIN_CHANNEL)) for channel in shown)


def _clipped(value: float) -> float:
    return min(max(value, 0), 1)
