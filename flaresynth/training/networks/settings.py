"""Everything that decides a network's structure. Checkpoints store these."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from flaresynth.recipe.models import Section, Whole

NetworkName = Literal["uformer", "restormer", "mprnet", "hinet", "unet", "lite"]
NETWORK_NAMES: tuple[NetworkName, ...] = get_args(NetworkName)


def _from_switch(value: Any) -> Any:
    return ("learned" if value else "off") if isinstance(value, bool) else value


class NetworkSettings(Section):
    name: NetworkName = "lite"
    """The backbone."""
    width: Annotated[Whole, Field(ge=1, le=128)] | None = None
    """Channels at the first level. By default uformer has 32, restormer 16, mprnet 24, hinet 64,
    unet 64 and lite 16."""
    afm: Annotated[Literal["off", "learned", "ones"], BeforeValidator(_from_switch)] = "off"
    """The Adaptive Focus Module: `learned` (or true) masks dark pixels by a learned threshold;
    `ones` masks nothing and keeps the fusion, for the ablation."""
    refinement_blocks: Annotated[Whole, Field(ge=1, le=16)] = 1
    """For restormer only. The full-size Restormer has 4, and a width of 48."""

    @model_validator(mode="after")
    def _fits_the_network(self) -> Self:
        if self.name in ("restormer", "hinet") and self.width and self.width % 2:
            raise ValueError(f"{self.name} halves its channels, so its width must be even")
        if self.name != "restormer" and self.refinement_blocks != 1:
            raise ValueError(f"refinement_blocks is for restormer, not {self.name}")
        return self
