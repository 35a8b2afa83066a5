"""Copies of a flare, warped into frames of linear light."""

import math
import threading
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from flaresynth.optics.arrays import Floats, Floats32, LinearRows, kernel
from flaresynth.optics.gamma import decoding_table
from flaresynth.optics.pinhole import Pinhole
from flaresynth.optics.warp import TABLE_STEPS, add_warped, affine_about, transform
from flaresynth.recipe.models import Recipe
from flaresynth.synthesis.flares import ASSET_SIZE, CORE_POWER
from flaresynth.synthesis.flares.copies import Copy
from flaresynth.synthesis.flares.prepared import PreparedFlare, canvas_side
from flaresynth.synthesis.flares.tiles import TILE, Tiles, paint_tiles, tiles_across, tiles_in_view
from flaresynth.synthesis.framing import length_unit
from flaresynth.synthesis.lamps import Lamp
from flaresynth.synthesis.randomness import round_to_float32

_CORE = decoding_table(CORE_POWER, TABLE_STEPS)
"""For each encoded level, how much it counts as the flare's saturated core, from 0 to 1."""
_DIMMEST_CHANNEL = 0.25  # a flare with less of a colour cannot be tinted to it

_Placed = tuple[Floats, Floats32]
"""A map from the canvas to the frame, and the linear light of each level."""


class FlarePainter(threading.local):
    """Paints copies of a flare into frames. Each thread has its own canvas."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._unit, self._side = recipe, length_unit(recipe), canvas_side(recipe)
        self._middle = [(side - 1) / 2 for side in recipe.size]
        self.canvas = np.empty((tiles_across(self._side) * TILE,) * 2, np.uint32)

    def placement(self, copy: Copy) -> Floats:
        """Return the 2×3 map to the sample from a 1440 px canvas whose origin is at its centre."""
        centre = self._middle[0] + copy.shift[0], self._middle[1] + copy.shift[1]
        return affine_about(copy.rotation, copy.scale * self._unit, copy.shear, copy.flips, centre)

    def onto(
        self, lamp: Lamp, copy: Copy, flare: PreparedFlare, *, only_grow: bool = False
    ) -> Copy:
        """Return the copy moved onto the lamp, and given the lamp's size and colour.

        With `only_grow`, a small lamp leaves the copy at its drawn scale.
        """
        fitting = lamp.radius / max(flare.radius * self._unit, 1e-9)
        smallest, largest = (copy.shrink * scale for scale in self._recipe.flares.scale)
        smallest = copy.shrink * copy.scale if only_grow else smallest
        sized = replace(copy, scale=round_to_float32(min(max(fitting, smallest), largest)))
        x, y = lamp.xy - transform(self.placement(sized), flare.points[:1])[0] + copy.shift
        moved = replace(sized, shift=(round_to_float32(x), round_to_float32(y)))
        return recoloured(moved, flare, lamp.colour)

    def paint(
        self,
        copies: Sequence[tuple[Copy, float]],
        flare: PreparedFlare,
        ghosts: PreparedFlare | None,
        *,
        gamma: float,
        mirror: float,
        lens: Pinhole,
        flare_frame: LinearRows,
        light_frame: LinearRows | None,
    ) -> None:
        """Add each copy, times its gain, to `flare_frame`, and its light to `light_frame`."""
        linear = decoding_table(gamma, TABLE_STEPS)
        if (peak := self._recipe.lights.peak) > 1:
            linear = linear * (1 + (peak - 1) * _CORE)
        flaring, lights, lights_in_flare, aimed = (list[_Placed]() for _ in range(4))
        # Aimed ghosts are turned to lie on the line from the light to the principal point.
        # Otherwise they move together with the flare.
        tinting = self._recipe.flares.tint_ghosts
        aiming = ghosts is not None and (tinting or self._recipe.camera.is_calibrated)
        for copy, gain in copies:
            table = gain / copy.shrink**2 * linear
            table = table if set(copy.tint) == {1} else _tinted(table, copy.tint)
            placed = self._warp(copy), table.astype(np.float32)
            lights.append(placed)
            (lights_in_flare if copy.bare else flaring).append(placed)
            if mirror and not copy.bare:
                turned = -placed[0]
                turned[:, 2] += 2 * np.array(lens.centre)
                lights_in_flare.append((turned, (mirror * table).astype(np.float32)))
            if ghosts and aiming and not copy.bare:
                coloured = (_tinted(table, flare.colour) if tinting else table).astype(np.float32)
                aimed.append((self._warp(self._aimed(copy, ghosts, lens)), coloured))
        whole = (0, 0, self._side - 1, self._side - 1)
        joined = ghosts.tiles if ghosts and not aiming else None
        self._add(flare.tiles, joined, whole, gamma, (flare_frame, flaring))
        if ghosts and aimed:
            self._add(ghosts.tiles, None, whole, gamma, (flare_frame, aimed))
        frames = [] if light_frame is None else [(light_frame, lights)]
        self._add(
            flare.light_tiles, None, flare.light_box, gamma, *frames, (flare_frame, lights_in_flare)
        )

    def _aimed(self, copy: Copy, ghosts: PreparedFlare, lens: Pinhole) -> Copy:
        x, y = np.subtract(lens.centre, self._middle) - copy.shift
        own_x, own_y = ghosts.points[0]
        turn = math.degrees(math.atan2(y, x) - math.atan2(own_y, own_x))
        return replace(copy, rotation=turn, shear=0, flips=(False, False))

    def _warp(self, copy: Copy) -> Floats:
        """Return the 2×3 map from the prepared canvas's pixels to the sample's pixels."""
        zoom, last, rows = ASSET_SIZE / self._side, self._side - 1, self.placement(copy).tolist()
        return np.array(
            [(a * zoom, b * zoom, c - (a * zoom + b * zoom) * last / 2) for a, b, c in rows]
        )

    def _add(
        self,
        tiles: Tiles,
        ghosts: Tiles | None,
        box: tuple[int, int, int, int],
        gamma: float,
        *frames: tuple[LinearRows, list[_Placed]],
    ) -> None:
        warps = [warp for _, placements in frames for warp, _ in placements]
        left, top, right, bottom = (edge // TILE for edge in box)
        in_view = tiles_in_view(self._side, warps, self._recipe.size)
        wanted, inside = np.zeros_like(in_view), np.s_[top : bottom + 1, left : right + 1]
        wanted[inside] = in_view[inside]
        paint_tiles(self.canvas, wanted, tiles, ghosts, gamma)
        for frame, placements in frames:
            for warp, values in placements:
                add_warped(self.canvas, box, warp, values, frame)


def recoloured(copy: Copy, flare: PreparedFlare, colour: ArrayLike) -> Copy:
    """Return the copy with the tint that gives its flare this colour, in linear light."""
    tint = np.divide(colour, np.maximum(flare.colour, _DIMMEST_CHANNEL)).tolist()
    return replace(copy, tint=(*map(round_to_float32, tint),))


def _tinted(table: Floats, tint: tuple[float, ...]) -> Floats:
    """Return the table with one tinted row per channel. The flare's core stays white."""
    return _tinted_rows(np.atleast_2d(table), np.array(tint, np.float64), _CORE)


@kernel
def _tinted_rows(table: Floats, tint: Floats, core: Floats) -> Floats:
    tinted = np.empty((3, len(core)))
    for c in range(3):
        row, out = table[c % len(table)], tinted[c]
        for i in range(len(core)):
            out[i] = row[i] * (tint[c] * (1 - core[i]) + core[i])
    return tinted
