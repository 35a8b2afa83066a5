"""Making a daytime photo look like night: darker, with more contrast, and lit by its lamps."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from flaresynth.recipe.models import Grade
from flaresynth.synthesis.effects.base import Effect
from flaresynth.synthesis.records import Stored

if TYPE_CHECKING:
    from flaresynth.synthesis.frame import Frame
    from flaresynth.synthesis.randomness import Draws

_OVEREXPOSED_GAIN = 100
_WITH_LAMPLIGHT = Stored(missing=0, when=lambda r: r.grade.lamplight[1] or r.grade.rooms)
_WITH_GLOW = Stored(missing=0, when=lambda r: r.grade.glow[1])
_OVEREXPOSED = Stored(dtype="bool", missing=0, when=lambda r: r.grade.overexposed)


@dataclass(frozen=True)
class Grading:
    level: Annotated[float, Stored(missing=0)]
    contrast: Annotated[float, Stored(missing=1)]
    uneven: Annotated[float, Stored(missing=0)]
    tint: Annotated[float, Stored(missing=0)]
    seed: Annotated[int, Stored(dtype="uint64", missing=0)]
    lamplight: Annotated[float, _WITH_LAMPLIGHT]
    lamplight_radius: Annotated[float, _WITH_LAMPLIGHT]
    """How far that light reaches, as a fraction of the frame's side."""
    overexposed: Annotated[bool, _OVEREXPOSED] = False
    glow: Annotated[float, _WITH_GLOW] = 0
    glow_radius: Annotated[float, _WITH_GLOW] = 0


class GradeEffect(Effect, Grade):
    name, where, has_own_section = "grade", "scene", True
    record_type = Grading

    @classmethod
    def stream_name(cls) -> str:
        return "grade"

    def draw(self, draws: Draws) -> Grading | None:
        if not draws.chance(self.chance):
            return None
        night = Grading(
            level=draws.log_uniform(*self.level),
            contrast=draws.uniform(*self.contrast),
            uneven=draws.uniform(*self.uneven),
            tint=draws.uniform(*self.tint),
            seed=draws.bits(),
            lamplight=draws.uniform(*self.lamplight),
            lamplight_radius=draws.log_uniform(0.05, 0.3),
        )
        graded = self._as_room(night, draws) if draws.chance(self.rooms) else night
        if draws.chance(self.overexposed):
            graded = self._as_overexposed(night, draws)
        glow, radius = draws.uniform(*self.glow), draws.log_uniform(0.04, 0.25)
        return replace(graded, glow=glow, glow_radius=radius)

    def _as_overexposed(self, night: Grading, draws: Draws) -> Grading:
        return replace(
            night,
            level=draws.uniform(0.45, 0.95),
            contrast=draws.log_uniform(0.6, 2.5),
            tint=draws.uniform(*(0.4 * end for end in self.tint)),
            lamplight=0,
            overexposed=True,
        )

    def _as_room(self, night: Grading, draws: Draws) -> Grading:
        # Pale walls bounce the light around, which fills the shadows and weakens the colour.
        return Grading(
            level=draws.uniform(0.4, 0.78),
            contrast=draws.log_uniform(0.15, 0.8),
            uneven=draws.uniform(0, 0.25),
            tint=draws.uniform(*(0.6 * end for end in self.tint)),
            seed=night.seed,
            lamplight=draws.uniform(0, 0.6),
            lamplight_radius=draws.uniform(0.15, 0.5),
        )

    def apply(self, drawn: Grading, frame: Frame) -> None:
        from flaresynth.synthesis.lighting import relight

        frame.decode(power=drawn.contrast)
        relight(frame, drawn, _OVEREXPOSED_GAIN if drawn.overexposed else self.max_gain)
