"""What the graph, the store, the stream and the preview know of a kind of sample."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol

from pydantic import Field

from flaresynth.recipe.models import MAX_SIDE, Split
from flaresynth.sources.inventory import Flare, Model, Photo

if TYPE_CHECKING:
    from collections.abc import Mapping

    from numpy.typing import NDArray

    from flaresynth.synthesis.choosing import Chooser

RENDERER_VERSION = 1
"""Raise it, with a changelog line, for any change to an existing recipe's pixels."""

Sample = dict[str, "NDArray[Any]"]
"""One row of every stored array."""

PICTURES = ("input", "target", "flare")
"""The layers that show light. The others describe them."""

DEPTHS = "light_depth"
"""The array that a manifest also holds, so that samples can be made again without depth."""
DEPTH_HASH = "depth_hash"
"""For samples that take a whole depth map: the array that tells whether two took the same."""


class ArraySpec(Model):
    """One sample's row of a stored array."""

    dtype: Literal["uint8", "int32", "uint64", "float32", "bool"]
    axes: tuple[str, ...] = ()
    shape: tuple[Annotated[int, Field(ge=1, le=MAX_SIDE)], ...] = ()
    indexes: Literal["backgrounds", "flares", "reflective"] | None = None
    """The list of the inventory that its values point into."""

    @property
    def is_image(self) -> bool:
        return "y" in self.axes

    @property
    def size(self) -> int:
        """In bytes."""
        return math.prod(self.shape) * {"uint8": 1, "bool": 1, "uint64": 8}.get(self.dtype, 4)


@dataclass
class Needs:
    """The inputs that must be in the cache before some samples are rendered."""

    photos: set[Photo] = field(default_factory=set)
    depth: set[Photo] = field(default_factory=set)
    flares: set[Flare] = field(default_factory=set)
    reflective: set[Flare] = field(default_factory=set)


class Synthesizer(Protocol):
    @property
    def arrays(self) -> dict[str, ArraySpec]: ...

    @property
    def choosers(self) -> Mapping[Split, Chooser]: ...

    def sample(self, split: Split, index: int, depths: NDArray[Any] | None = None) -> Sample:
        """Draw and render. `depths` is the sample's recorded row of `DEPTHS`, if there is one."""

    def distances(self, split: Split, index: int) -> NDArray[Any] | None:
        """The distance at each of the sample's pixels, if the recipe uses depth."""
