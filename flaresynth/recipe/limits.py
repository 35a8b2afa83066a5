"""The limits of values that several sections of a recipe share."""

from typing import Annotated

from pydantic import Field

from flaresynth.keys import Whole, number

MAX_GENERATED = 100_000

Seed = Annotated[Whole, Field(ge=0, lt=2**64)]
Text = Annotated[str, Field(min_length=1, max_length=200)]
Gain = Annotated[float, number(0, 10)]
Fov = Annotated[float, number(1, 170)]
Headroom = Annotated[float, number(1, 100)]
