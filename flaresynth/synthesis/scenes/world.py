"""The description of a scene: its shapes, materials and lamps.

Lengths are metres. x points right, y up and z forward. The ground is at y = 0, and the camera
stands above the origin.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from flaresynth.synthesis.randomness import Draws
from flaresynth.synthesis.scenes import textures
from flaresynth.synthesis.scenes.textures import Painter, Texture, Vector

_Option = TypeVar("_Option")


class Material(NamedTuple):
    red: float
    green: float
    blue: float
    texture: int = 0
    """An index into the world's textures."""
    tile: float = 1.0
    """The length after which the texture repeats. With 0, it is stretched over each face."""
    gloss: float = 0.0
    """From 0 to 1. A glossy floor also mirrors the scene."""
    glow: float = 0.0
    """The light that it emits, as a factor on its colour."""
    lamp: int = -1
    """The index of the lamp whose bulb it is."""


class Source(NamedTuple):
    """A lamp as a point that emits light."""

    position: Vector
    colour: Vector
    """In linear light, with a largest channel of 1."""
    power: float
    """A white surface that faces it from a distance d has a brightness of power / d²."""
    beam: Vector = (0, 0, 0)
    """The direction in which it shines. With a length of 0 it shines all round."""


class World:
    """Collects shapes. Their positions are relative to the place that `at` has set."""

    def __init__(self, draws: Draws) -> None:
        self.draws = draws
        self.boxes: list[tuple[float, ...]] = []
        self.rods: list[tuple[float, ...]] = []
        self.balls: list[tuple[float, ...]] = []
        self.panels: list[tuple[float, ...]] = []
        self.crowns: list[tuple[float, ...]] = []
        self.sources: list[Source] = []
        self.textures: list[Texture] = [textures.plain(draws)]
        self.ambient: Vector = (0, 0, 0)
        """The light that falls on every surface from all round."""
        self.bounce = 0.0
        """The share of each lamp's light that comes back from the surroundings."""
        self.grime = 0.0
        """The strength of the stains on all surfaces."""
        self.pitches = -0.08, 0.3
        """The range of angles, in radians, by which the camera would like to look up."""
        self.zenith: Vector = (0, 0, 0)
        self.horizon: Vector = (0, 0, 0)
        self._painted: dict[tuple[Painter, int], int] = {}
        self._origin: Vector = (0, 0, 0)
        self._turn = 0.0

    def pick(self, *options: _Option) -> _Option:
        return options[self.draws.integer(0, len(options) - 1)]

    def material(
        self,
        colour: Vector,
        painter: Painter | None = None,
        tile: float = 1,
        gloss: float = 0,
        glow: float = 0,
        variants: int = 1,
    ) -> Material:
        """Make a material. A scene has up to `variants` textures by one painter."""
        if painter is None:
            return Material(*colour, 0, tile, gloss, glow)
        key = painter, self.draws.integer(1, variants)
        if key not in self._painted:
            self._painted[key] = len(self.textures)
            self.textures.append(painter(self.draws))
        return Material(*colour, self._painted[key], tile, gloss, glow)

    @contextmanager
    def at(self, x: float, y: float, z: float, turn: float = 0) -> Iterator[None]:
        """Move the origin, and turn about the vertical by `turn` radians, from z towards x."""
        before = self._origin, self._turn
        self._origin, self._turn = self._point((x, y, z)), self._turn + turn
        yield
        self._origin, self._turn = before

    @property
    def distance(self) -> float:
        """The distance of the current place from the camera, which decides how much detail pays."""
        return math.hypot(self._origin[0], self._origin[2])

    def box(self, material: Material, base: Vector, size: Vector, taper: float = 1) -> None:
        """Add a box that stands on the point `base`. Its top is `taper` times as large."""
        self.boxes.append((*self._point(base), *size, self._turn, taper, *material))

    def rod(
        self, material: Material, start: Vector, end: Vector, radius: float, taper: float = 1
    ) -> None:
        """Add an open tube, whose radius at `end` is `taper` times that at `start`."""
        self.rods.append((*self._point(start), *self._point(end), radius, taper, *material))

    def ball(self, material: Material, centre: Vector, radii: Vector) -> None:
        self.balls.append((*self._point(centre), *radii, self._turn, *material))

    def panel(self, material: Material, corner: Vector, across: Vector, up: Vector) -> None:
        """Add a parallelogram, from one corner and its two sides."""
        self.panels.append((*self._point(corner), *self._way(across), *self._way(up), *material))

    def crown(
        self, material: Material, centre: Vector, radii: Vector, leaves: int, length: float
    ) -> None:
        """Add leaves that are scattered through an ellipsoid."""
        self.crowns.append((*self._point(centre), *radii, leaves, length, *material))

    def lamp(
        self, centre: Vector, colour: Vector, power: float, area: float, beam: Vector = (0, 0, 0)
    ) -> Material:
        """Add a source, and return the material for its bulb, which shows `area` square metres."""
        self.sources.append(Source(self._point(centre), colour, power, self._way(beam)))
        return Material(*colour, glow=power / area, lamp=len(self.sources) - 1)

    def bulb(
        self, centre: Vector, colour: Vector, power: float, radius: float, beam: Vector = (0, 0, 0)
    ) -> None:
        """Add a round lamp."""
        material = self.lamp(centre, colour, power, math.pi * radius**2, beam)
        self.ball(material, centre, (radius, radius, radius))

    def _way(self, vector: Vector) -> Vector:
        cos, sin = math.cos(self._turn), math.sin(self._turn)
        return cos * vector[0] + sin * vector[2], vector[1], cos * vector[2] - sin * vector[0]

    def _point(self, point: Vector) -> Vector:
        x, y, z = self._way(point)
        return x + self._origin[0], y + self._origin[1], z + self._origin[2]


def scaled(colour: Vector, factor: float) -> Vector:
    return colour[0] * factor, colour[1] * factor, colour[2] * factor


def grey(level: float) -> Vector:
    return level, level, level
