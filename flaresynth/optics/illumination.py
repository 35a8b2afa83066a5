"""The law of illumination: a light at distance d and angle θ gives E = I·cos θ / d²."""

import math

import numpy as np

from flaresynth.optics.arrays import Floats
from flaresynth.recipe.models import Law


def incidence_angles(radii: Floats, width: int, fov_degrees: float) -> Floats:
    """Radians from the optical axis, for lights `radii` pixels from the image's centre."""
    return np.arctan(2 * radii / width * math.tan(math.radians(fov_degrees) / 2))


def light_gains(distances: Floats, angles: Floats, law: Law) -> Floats:
    if law == "off":
        return np.ones_like(distances)
    gains: Floats = (distances.mean() / distances) ** 2 * np.cos(angles)
    return gains if law == "mean_depth" else gains / gains.mean()
