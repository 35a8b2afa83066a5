"""The camera that looks at a world, and how it is aimed."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flaresynth.optics.arrays import Floats, Floats32
from flaresynth.optics.pinhole import Pinhole
from flaresynth.synthesis.randomness import Draws
from flaresynth.synthesis.scenes.rendering.mesh import Mesh
from flaresynth.synthesis.scenes.rendering.raster import rasterise
from flaresynth.synthesis.scenes.textures import Vector
from flaresynth.synthesis.scenes.world import World

Indices = NDArray[np.int64]

_TRIES = 12
_NEAREST_METRES = 1.0


@dataclass(frozen=True)
class Camera:
    lens: Pinhole
    eye: Floats
    axes: Floats
    """Its rows point to the right, down and forward."""

    @classmethod
    def aimed(cls, lens: Pinhole, eye: Vector, yaw: float, pitch: float, roll: float) -> "Camera":
        """Make a camera from angles in radians. With all at 0 it looks level along z."""
        right = np.array([math.cos(yaw), 0, -math.sin(yaw)])
        level = math.cos(pitch)
        forward = np.array([math.sin(yaw) * level, math.sin(pitch), math.cos(yaw) * level])
        down, cos, sin = np.cross(right, forward), math.cos(roll), math.sin(roll)
        axes = np.array([cos * right + sin * down, cos * down - sin * right, forward])
        return cls(lens, np.array(eye, np.float64), axes)

    def mirrored(self) -> "Camera":
        """Return the camera under the floor that sees what the floor mirrors."""
        return Camera(self.lens, self.eye * (1, -1, 1), self.axes * (1, -1, 1))

    def projection(self, size: tuple[int, int]) -> Floats:
        """Return the matrix for `rasterise`, for the whole frame at another size."""
        lens, (x, y) = self.lens, np.divide(size, self.lens.size)
        column = lens.focal_length * x, 0, (lens.centre[0] + 0.5) * x - 0.5
        row = 0, lens.focal_length / lens.aspect * y, (lens.centre[1] + 0.5) * y - 0.5
        return np.asarray(np.array([column, row, (0, 0, 1)]) @ self.axes)

    def pixel_of(self, point: Vector) -> tuple[int, int] | None:
        """Return the column and row that show a point, or None if it is outside the frame."""
        x, y, z = (self.projection(self.lens.size) @ (point - self.eye)).tolist()
        if z <= 0:
            return None
        column, row = round(x / z), round(y / z)
        return (
            (column, row)
            if 0 <= column < self.lens.size[0] and 0 <= row < self.lens.size[1]
            else None
        )

    def rays(self, size: tuple[int, int], pixels: Indices) -> Floats32:
        """Return the 3 × n offsets that lie one metre deep, at flat indices into a frame."""
        rows, columns = (each.astype(np.float32) for each in np.divmod(pixels, size[0]))
        across, down, start = np.linalg.inv(self.projection(size)).astype(np.float32).T[..., None]
        return np.asarray(across * columns + down * rows + start)


def choose_camera(world: World, mesh: Mesh, lens: Pinhole, draws: Draws) -> Camera | None:
    """Aim a camera so that it sees a lamp, more often a bright one. Return None if that fails."""
    eye, widest = (0, draws.uniform(1.1, 1.8), 0), 0.8 if draws.chance(0.5) else 1.5
    half_width = math.radians(lens.fov) / 2
    half_height = math.atan(math.tan(half_width) * lens.size[1] / lens.size[0])
    lamps, weights = [], []
    for index in np.flatnonzero(np.bincount(mesh.field("lamp").astype(np.intp) + 1)[1:]).tolist():
        x, y, z = np.subtract(world.sources[index].position, eye).tolist()
        yaw, pitch = math.atan2(x, z), math.atan2(y, math.hypot(x, z))
        if abs(yaw) < widest and abs(pitch) < 0.3 + half_height:
            lamps.append((index, yaw, pitch))
            weights.append(world.sources[index].power / (x * x + y * y + z * z + 16))
    for _ in range(_TRIES if lamps else 0):
        index, yaw, pitch = lamps[draws.weighted(weights)]
        at_lamp = Camera.aimed(Pinhole((1, 1), 1, (0, 0)), eye, yaw, pitch, 0)
        # People keep the street or the room in the picture, so the lamp is often high or aside.
        aside = yaw * draws.unit() ** 2 + draws.uniform(-0.7, 0.7) * half_width
        above = pitch - draws.uniform(*world.pitches)
        yaw -= min(max(aside, -0.75 * half_width), 0.75 * half_width)
        pitch -= min(max(above, -0.7 * half_height), 0.72 * half_height)
        roll = draws.normal() * (0.2 if draws.chance(0.15) else 0.02)
        camera = Camera.aimed(lens, eye, yaw, pitch, roll)
        faces, _ = rasterise(mesh.corners, camera.eye, at_lamp.projection((1, 1)), (1, 1))
        if mesh.field("lamp")[faces[0, 0]] != index:
            continue
        _, nearness = rasterise(mesh.corners, camera.eye, camera.projection((8, 8)), (8, 8))
        # Distance counts, not depth: at the edge of a wide lens, even the floor has little depth.
        lengths = np.linalg.norm(camera.rays((8, 8), np.arange(64)), axis=0)
        is_blocked = (nearness.ravel() / lengths > 1 / _NEAREST_METRES).mean() > 0.15
        if not is_blocked and camera.pixel_of(world.sources[index].position):
            return camera
    return None
