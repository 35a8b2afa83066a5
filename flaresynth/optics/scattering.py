"""Point lights in uniform fog: what reaches the camera from surfaces, and from the fog itself.

Each ray ends at its pixel's own distance, so a near object cuts a lamp's halo exactly.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from flaresynth.optics.arrays import Floats, Floats32, LinearImage, LinearRows, kernel

# A lamp's halo depends on a ray's angle and length alone, so it is stored in a table of those.
_ANGLES, _LENGTHS = 32, 33
_WIDEST = math.sqrt(2)  # the square root of the chord between opposite directions


@dataclass(frozen=True)
class PointLights:
    """The lamps of a scene. Each array has one row per lamp."""

    rays: Floats
    """The direction of each lamp from the camera, as a unit vector."""
    distances: Floats
    radii: Floats
    intensities: Floats
    """The intensity of each lamp in red, green and blue."""


@functools.cache
def _gauss_legendre(count: int) -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(count)


def scattered(
    density: float,
    anisotropy: float,
    along: Floats,
    across: Floats,
    length: Floats,
    nodes: int = 10,
) -> Floats:
    """Return the light that fog scatters once into rays, from a lamp of intensity 1.

    A ray ends at `length`. It comes closest to the lamp after the distance `along`, and is then
    `across` away from it. The integral runs over the angle seen from the lamp, because 1/r² has no
    peak in that variable.
    """
    first, last = np.arctan(-along / across), np.arctan((length - along) / across)
    places, weights = _gauss_legendre(nodes)
    half = (last - first) / 2
    sine = np.sin((first + half)[..., None] + half[..., None] * places)
    path = along[..., None] + across[..., None] * np.sqrt((1 + sine) / (1 - sine))
    base = 1 + anisotropy**2 + 2 * anisotropy * sine
    phase = (1 - anisotropy**2) / (4 * math.pi * base * np.sqrt(base))
    integral = half * (phase * np.exp(-density * path) * weights).sum(axis=-1)
    return np.asarray(density / across * integral)


def halo_tables(lamps: PointLights, density: float, anisotropy: float) -> Floats32:
    """Return a table of `across` · `scattered`, which is smooth, by lamp, ray angle and length."""
    chord = np.linspace(0, _WIDEST, _ANGLES)[:, None] ** 2
    distance, radius = lamps.distances[:, None, None], lamps.radii[:, None, None]
    along = distance * (1 - chord**2 / 2)
    across = np.sqrt(np.maximum(distance**2 - along**2, 0) + radius**2)
    past = np.linspace(-1, 1, _LENGTHS).clip(-0.999, 0.999)
    length = along + across * past / (1 - np.abs(past))
    return (across * scattered(density, anisotropy, along, across, length)).astype(np.float32)


def quick_halos(
    lamps: PointLights, density: float, tangents: tuple[Floats, Floats], distance: Floats32
) -> LinearImage:
    """Return the halos that thin fog gives, per unit of its density, from a closed form.

    The phase function is (1 + cos θ)/4π, which makes the integral of `scattered` elementary. Thick
    fog dims each halo by half of the extinction on the way, since most scattered light goes on.
    """
    x, y = (each.astype(np.float32) for each in tangents)
    scale = 1 / np.sqrt(1 + x * x + (y * y)[:, None])
    rows = np.column_stack([lamps.rays, lamps.distances, lamps.radii]).astype(np.float32)
    lamp_x, lamp_y, lamp_z, far, radius = rows.T[..., None, None]
    along = far * scale * (lamp_x * x + (lamp_y * y[:, None] + lamp_z))
    across = np.sqrt(np.maximum(far * far - along * along, 0) + radius * radius)
    first, last = np.arctan(-along / across), np.arctan((distance - along) / across)
    halos = np.maximum(last - first + np.cos(last) - np.cos(first), 0) / across
    halos *= np.exp(np.float32(-density / 2) * (far + across))
    colours = (lamps.intensities / (4 * math.pi)).astype(np.float32)
    return np.asarray(np.einsum("lyx,lc->cyx", halos, colours)).transpose(1, 2, 0)


def light_scene(
    reflectance: LinearRows,
    distance: Floats32,
    transmission: Floats32,
    tangents: tuple[Floats, Floats],
    lamps: PointLights,
    density: float,
    halos: Floats32,
    ambient: Floats,
    airlight: Floats,
) -> LinearRows:
    """Return the light that reaches the camera: R·(E + ambient)·t + A + airlight·(1 − t).

    R is the reflectance, E the lamps' light on the surface, t the transmission, and A the lamps'
    halos. Every surface is assumed to face the camera. `distance` and `transmission` are H × W, and
    `halos` comes from `halo_tables`.
    """
    rows = np.column_stack([lamps.rays, lamps.distances, lamps.radii, lamps.intensities])
    x, y, table, even = (np.array(v, np.float32) for v in (*tangents, rows, [ambient, airlight]))
    out = np.empty(reflectance.shape, np.float32)
    r, d, t = map(np.ascontiguousarray, (reflectance, distance, transmission))
    _light_scene(r, d, t, x, y, table, np.float32(density), halos, even, out)
    return out


@kernel
def _geometry(
    rays: Floats32, distance: Floats32, lamp: Floats32, density: np.float32, out: Floats32
) -> None:
    """Compute for one row and lamp the light on the surface, 1/across and the table position."""
    f = np.float32
    lx, ly, lz, far, radius = lamp[0], lamp[1], lamp[2], lamp[3], lamp[4]
    rx, ry, rz = rays[0], rays[1], rays[2]
    surface, closeness, angle, length = out[0], out[1], out[2], out[3]
    for x in range(len(distance)):
        dx, dy, dz = rx[x] - lx, ry[x] - ly, rz[x] - lz
        chord2 = dx * dx + dy * dy + dz * dz
        across2 = far * far * chord2 * max(f(1) - f(0.25) * chord2, f(0)) + radius * radius
        across, past = np.sqrt(across2), distance[x] - far * (f(1) - f(0.5) * chord2)
        apart2 = across2 + past * past
        apart = np.sqrt(apart2)
        # exp(β·r) comes from a series for its eighth root, as calling exp would not vectorise.
        z = min(f(0.125) * density * apart, f(8))
        loss = f(1) + z * (f(1) + z * (f(0.5) + z * f(1 / 6)))
        loss *= loss
        loss *= loss
        surface[x] = (apart + past) / (f(2 * math.pi) * apart * apart2 * loss * loss)
        closeness[x] = f(1) / across
        angle[x] = min(np.sqrt(np.sqrt(chord2)) * f((_ANGLES - 1) / _WIDEST), f(_ANGLES - 1.001))
        share = f(1) + past / (abs(past) + across)
        length[x] = min(share * f((_LENGTHS - 1) / 2), f(_LENGTHS - 1.001))


@kernel
def _look_up(table: Floats32, angle: Floats32, length: Floats32, halo: Floats32) -> None:
    u32 = np.uint32
    for x in range(len(halo)):
        i, j = u32(angle[x]), u32(length[x])
        di, dj = angle[x] - np.float32(i), length[x] - np.float32(j)
        at = u32(i * u32(_LENGTHS) + j)
        a, b = table[at], table[u32(at + u32(1))]
        c, d = table[u32(at + u32(_LENGTHS))], table[u32(at + u32(_LENGTHS + 1))]
        narrow, wide = a + dj * (b - a), c + dj * (d - c)
        halo[x] *= max(narrow + di * (wide - narrow), np.float32(0))


@kernel
def _accumulate(total: Floats32, values: Floats32, factor: np.float32) -> None:
    for x in range(len(total)):
        total[x] += factor * values[x]


@kernel
def _light_scene(
    reflectance: LinearRows,
    distance: Floats32,
    transmission: Floats32,
    xs: Floats32,
    ys: Floats32,
    lamps: Floats32,
    density: np.float32,
    halos: Floats32,
    even: Floats32,
    out: LinearRows,
) -> None:
    width, one = len(xs), np.float32(1)
    rays, work = np.empty((3, width), np.float32), np.empty((4, width), np.float32)
    lit, air = np.empty((3, width), np.float32), np.empty((3, width), np.float32)
    for y in range(len(ys)):
        rx, ry, rz, slope = rays[0], rays[1], rays[2], ys[y]
        for x in range(width):
            z = one / np.sqrt(one + xs[x] * xs[x] + slope * slope)
            rx[x], ry[x], rz[x] = xs[x] * z, slope * z, z
        lit[:] = air[:] = 0
        for k in range(len(lamps)):
            _geometry(rays, distance[y], lamps[k], density, work)
            for c in range(3):
                _accumulate(lit[c], work[0], lamps[k, 5 + c])
            if density:
                _look_up(halos[k].reshape(-1), work[2], work[3], work[1])
                for c in range(3):
                    _accumulate(air[c], work[1], lamps[k, 5 + c])
        source, row, through = reflectance[y], out[y], transmission[y]
        for x in range(width):
            t = through[x]
            for c in range(3):
                at = np.uint64(3 * x + c)
                surface = source[at] * (lit[c, x] + even[0, c])
                row[at] = surface * t + air[c, x] + even[1, c] * (one - t)
