"""From a record and its assets to pixels. Nothing here is random."""

import threading
from dataclasses import dataclass, replace

import numpy as np

from flaresynth.depth.maps import DepthMap
from flaresynth.optics import fields
from flaresynth.optics.arrays import Floats, Linear, Pixels
from flaresynth.optics.blur import gaussian_blur
from flaresynth.optics.composite import composite
from flaresynth.optics.exposure import expose
from flaresynth.optics.gamma import decoding_table
from flaresynth.optics.illumination import incidence_angles, light_gains
from flaresynth.optics.warp import TABLE_STEPS, add_warped, affine_about, transform
from flaresynth.recipe.models import DepthKind, Recipe
from flaresynth.synthesis.flare.draw import ASSET_SIZE, Copy, FlareRecord, length_unit
from flaresynth.synthesis.flare.own_lamps import find_lamps
from flaresynth.synthesis.flare.prepared import PreparedFlare, canvas_side
from flaresynth.synthesis.flare.tiles import TILE, Tiles, paint_tiles, tiles_across, tiles_in_view
from flaresynth.synthesis.framing import View, picture_of
from flaresynth.synthesis.randomness import single

_CORE = decoding_table(60, TABLE_STEPS)
"""How far each level belongs to a flare's saturated core."""
_DIMMEST_CHANNEL = 0.25  # a flare with less of a colour cannot be tinted to it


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
        self._background, self._flare, self.light = np.empty((3, height, 3 * width), np.float32)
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
        """Apply the illumination law, from a depth map, recorded depths, or the record's."""
        recipe = self._recipe
        placed = [transform(self._placement(copy), flare.points) for copy in record.copies]
        radii = np.array([np.hypot(*(points[1:] - self._centre).T).mean() for points in placed])
        if isinstance(depth, DepthMap):
            positions = (record.framing.in_photo(*points[1:].T) for points in placed)
            depth = np.array([depth.mean_distance(*xy, recipe.depth.far_ratio) for xy in positions])
        # Through float32, as they are stored, so that recorded depths give the same gains.
        if depth is None:
            depth = np.array([c.distance if recipe.draws_depth else 1 for c in record.copies])
        depths = depth[: len(placed)].astype(np.float32).astype(np.float64)
        angles = incidence_angles(radii, recipe.size[0], record.fov)
        gains = light_gains(depths, angles, recipe.lights.law)
        if self._depth_kind == "distance":
            gains = np.minimum(gains, recipe.depth.max_gain)
        gains = gains * record.intensity
        centroids = np.array([points[0] for points in placed])
        return Lights(centroids, depths, angles, gains.astype(np.float32).astype(np.float64))

    def onto_lamps(self, record: FlareRecord, view: View, flare: PreparedFlare) -> FlareRecord:
        """The record with its copies moved to the framed photo's own lamps, if it has any."""
        lamps = find_lamps(picture_of(view), len(record.copies)) if record.on_lamps else []
        if not lamps:
            return record
        copies = []
        for copy, lamp in zip(record.copies, lamps, strict=False):
            fitting = lamp.radius / max(flare.radius * self._unit, 1e-9)
            tint = (lamp.colour / np.maximum(flare.colour, _DIMMEST_CHANNEL)).tolist()
            sized = replace(copy, scale=single(np.clip(fitting, *self._recipe.flares.scale)))
            x, y = lamp.xy - transform(self._placement(sized), flare.points[:1])[0] + copy.shift
            copies.append(replace(sized, shift=(single(x), single(y)), tint=(*map(single, tint),)))
        return replace(record, copies=tuple(copies), grading=None)

    def render(
        self,
        record: FlareRecord,
        lights: Lights,
        view: View,
        flare: PreparedFlare,
        ghosts: PreparedFlare | None,
    ) -> tuple[Pixels, Pixels, Pixels]:
        """The input, the target and the flare layer."""
        grading, capture = record.grading, record.capture
        expose(
            *view,
            gamma=record.gamma * (grading.contrast if grading else 1),
            gain=record.background_gain,
            noise_sigma=record.noise_sigma,
            noise_seed=record.noise_seed,
            out=self._background,
        )
        if grading:
            places = (lights.xy + 0.5) / self._recipe.size
            grading.apply(self._background, record.gamma, places, np.array(flare.colour))
        self._add_copies(record, lights.gain, flare, ghosts)
        max_radius = round(self._recipe.flares.blur_radius * self._unit)
        gaussian_blur(self._flare, record.blur_sigma, max_radius)
        if record.veil:
            scene = fields.coarse(self._background)
            fields.add(self._flare, record.veil * fields.veiling_glare(scene))
        frames = self._background, self._flare, self.light
        flared, target, alone = composite(*frames, record.gamma, record.steepness, capture.headroom)
        unit = min(self._unit, 1)  # shrinking a picture averages its noise
        return capture.finish(flared, unit), capture.finish(target, unit), alone

    def _add_copies(
        self, record: FlareRecord, gains: Floats, flare: PreparedFlare, ghosts: PreparedFlare | None
    ) -> None:
        linear = decoding_table(record.gamma, TABLE_STEPS)
        if (peak := self._recipe.lights.peak) > 1:
            linear = linear * (1 + (peak - 1) * _CORE)
        flaring, lights, lights_in_flare = (list[tuple[Floats, Linear]]() for _ in range(3))
        for copy, gain in zip(record.copies, gains, strict=True):
            table = gain * linear if set(copy.tint) == {1} else _tinted(gain * linear, copy.tint)
            placed = self._warp(copy), table.astype(np.float32)
            lights.append(placed)
            (lights_in_flare if copy.bare else flaring).append(placed)
            if record.mirror and not copy.bare:
                turned = -placed[0]
                turned[:, 2] += 2 * self._centre
                lights_in_flare.append((turned, (record.mirror * table).astype(np.float32)))
        self._flare.fill(0)
        self.light.fill(0)
        whole = (0, 0, self._side - 1, self._side - 1)
        self._paint(flare.tiles, ghosts.tiles if ghosts else None, whole, flaring, record.gamma)
        for warp, values in flaring:
            add_warped(self.canvas, whole, warp, values, self._flare)
        self._paint(
            flare.light_tiles, None, flare.light_box, lights + lights_in_flare, record.gamma
        )
        for frame, placements in ((self.light, lights), (self._flare, lights_in_flare)):
            for warp, values in placements:
                add_warped(self.canvas, flare.light_box, warp, values, frame)

    def _paint(
        self,
        tiles: Tiles,
        ghosts: Tiles | None,
        box: tuple[int, int, int, int],
        placements: list[tuple[Floats, Linear]],
        gamma: float,
    ) -> None:
        left, top, right, bottom = (edge // TILE for edge in box)
        in_view = tiles_in_view(self._side, [warp for warp, _ in placements], self._recipe.size)
        wanted, inside = np.zeros_like(in_view), np.s_[top : bottom + 1, left : right + 1]
        wanted[inside] = in_view[inside]
        paint_tiles(self.canvas, wanted, tiles, ghosts, gamma)


def _tinted(table: Floats, tint: tuple[float, ...]) -> Floats:
    """A row for each channel. The core stays white."""
    return np.asarray(table * (np.array(tint)[:, None] * (1 - _CORE) + _CORE))
