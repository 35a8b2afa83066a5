"""From a record and its assets to pixels. Nothing here is random."""

import threading
from dataclasses import dataclass

import numpy as np

from flaresynth.depth.maps import DepthMap
from flaresynth.optics.arrays import Floats, Pixels
from flaresynth.optics.blur import gaussian_blur
from flaresynth.optics.composite import composite
from flaresynth.optics.exposure import expose
from flaresynth.optics.gamma import decoding_table
from flaresynth.optics.illumination import incidence_angles, light_gains
from flaresynth.optics.warp import TABLE_STEPS, add_warped, affine_about, transform
from flaresynth.recipe.models import DepthKind, Recipe
from flaresynth.synthesis.flare.draw import ASSET_SIZE, Copy, FlareRecord, length_unit
from flaresynth.synthesis.flare.prepared import PreparedFlare, canvas_side
from flaresynth.synthesis.flare.tiles import TILE, paint_tiles, tiles_across, tiles_in_view


@dataclass(frozen=True)
class Lights:
    """One row a copy."""

    xy: Floats
    depth: Floats
    angle: Floats
    gain: Floats


class FlareRenderer(threading.local):
    """Keeps its working frames, a set for each thread: fresh ones cost a page fault per 4 KB."""

    def __init__(self, recipe: Recipe, depth_kind: DepthKind | None) -> None:
        self._recipe, self._depth_kind = recipe, depth_kind
        self._unit, self._side = length_unit(recipe), canvas_side(recipe)
        width, height = recipe.size
        self._centre = (np.array(recipe.size) - 1) / 2
        self._background, self._flare, self._light = np.empty((3, height, 3 * width), np.float32)
        self.canvas = np.empty((tiles_across(self._side) * TILE,) * 2, np.uint32)

    def _placement(self, copy: Copy) -> Floats:
        """From the centre of a 1440 px canvas to the sample."""
        linear = affine_about(copy.rotation, copy.scale * self._unit, copy.shear, copy.flips)
        return np.column_stack([linear, self._centre + copy.shift])

    def _warp(self, copy: Copy) -> Floats:
        """From the prepared canvas's pixels to the sample."""
        affine = self._placement(copy)
        affine[:, :2] *= ASSET_SIZE / self._side
        affine[:, 2] -= affine[:, :2].sum(axis=1) * (self._side - 1) / 2
        return affine

    def measure(
        self, record: FlareRecord, flare: PreparedFlare, depth: DepthMap | Floats | None
    ) -> Lights:
        """Apply the illumination law, from a depth map, recorded depths, or equal depths."""
        recipe = self._recipe
        placed = [transform(self._placement(copy), flare.points) for copy in record.copies]
        radii = np.array([np.hypot(*(points[1:] - self._centre).T).mean() for points in placed])
        if isinstance(depth, DepthMap):
            positions = (record.framing.in_photo(*points[1:].T) for points in placed)
            depth = np.array([depth.mean_distance(*xy, recipe.depth.far_ratio) for xy in positions])
        # Through float32, as they are stored, so that recorded depths give the same gains.
        depths = np.ones(len(placed)) if depth is None else depth[: len(placed)]
        depths = depths.astype(np.float32).astype(np.float64)
        angles = incidence_angles(radii, recipe.size[0], record.fov)
        gains = light_gains(depths, angles, recipe.lights.law)
        if self._depth_kind == "distance":
            gains = np.minimum(gains, recipe.depth.max_gain)
        centroids = np.array([points[0] for points in placed])
        return Lights(centroids, depths, angles, gains.astype(np.float32).astype(np.float64))

    def render(
        self,
        record: FlareRecord,
        gains: Floats,
        photo: Pixels,
        flare: PreparedFlare,
        ghosts: PreparedFlare | None,
    ) -> tuple[Pixels, Pixels, Pixels]:
        """The input, the target and the flare layer."""
        expose(
            *record.framing.view(photo),
            gamma=record.gamma,
            gain=record.background_gain,
            noise_sigma=record.noise_sigma,
            noise_seed=record.noise_seed,
            out=self._background,
        )
        warps = [self._warp(copy) for copy in record.copies]
        linear = decoding_table(record.gamma, TABLE_STEPS)
        tables = [(gain * linear).astype(np.float32) for gain in gains]
        in_view = tiles_in_view(self._side, warps, self._recipe.size)
        left, top, right, bottom = flare.light_box
        near_light = np.zeros_like(in_view)
        near_light[top // TILE : bottom // TILE + 1, left // TILE : right // TILE + 1] = True
        whole = (0, 0, self._side - 1, self._side - 1)
        for frame, box, wanted, tiles, added in (
            (self._flare, whole, in_view, flare.tiles, ghosts.tiles if ghosts else None),
            (self._light, flare.light_box, in_view & near_light, flare.light_tiles, None),
        ):
            paint_tiles(self.canvas, wanted, tiles, added, record.gamma)
            frame.fill(0)
            for warp, table in zip(warps, tables, strict=True):
                add_warped(self.canvas, box, warp, table, frame)
        max_radius = round(self._recipe.flares.blur_radius * self._unit)
        gaussian_blur(self._flare, record.blur_sigma, max_radius)
        return composite(self._background, self._flare, self._light, record.gamma, record.steepness)
