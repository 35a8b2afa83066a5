"""Every key of a training config, and loading one. It imports no torch."""

import math
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from flaresynth.recipe.layers import Layer, Location, Overrides, Schema, flag_layer
from flaresynth.recipe.loading import RECIPES
from flaresynth.recipe.models import MAX_SIDE, Section, Seed, Whole
from flaresynth.training.loss_settings import LossSettings
from flaresynth.training.networks import NetworkSettings

_Steps = Annotated[Whole, Field(ge=1, le=10**9)]
_Positive = Annotated[float, Field(gt=0, strict=True, allow_inf_nan=False)]
_Decay = Annotated[float, Field(ge=0, lt=1, strict=True)]


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, int | float) else value


class Optimizer(Section):
    kind: Literal["adam", "muon"] = "adam"
    """`muon` takes over the hidden layers from Adam. It learns much more from a short run."""
    rate: _Positive = 1e-4
    """The learning rate."""
    betas: tuple[_Decay, _Decay] = (0.9, 0.99)
    """Adam's two decay rates."""
    warmup: Annotated[Whole, Field(ge=0)] = 0
    """Steps over which the rate first rises from 0."""
    halve_at: Annotated[tuple[_Steps, ...], BeforeValidator(_as_list)] = ()
    """Steps after which the rate halves."""
    cooldown: Annotated[float, Field(ge=0, le=1, strict=True)] = 0.0
    """The last fraction of the steps, over which the rate falls to 0 along a cosine."""
    clip: _Positive | None = None
    """The largest norm of the gradient."""

    def rate_at(self, step: int, steps: int) -> float:
        """For the step taken after `step` others."""
        rising = min(1, (step + 1) / max(self.warmup, 1))
        left = min(1, (1 - step / steps) / self.cooldown) if self.cooldown else 1
        halvings = sum(step >= milestone for milestone in self.halve_at)
        return self.rate * rising * (1 - math.cos(math.pi * left)) / 2 / math.pow(2, halvings)


class Machine(Section):
    """These may change when a run is resumed."""

    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """`auto` is mixed precision on an NVIDIA GPU (bfloat16 where it has it), else float32."""
    compile: Literal["auto", True, False] = "auto"
    """Use `torch.compile`. `auto` does for 2,000 steps or more on an NVIDIA GPU, if Triton and a
    C compiler are there."""
    log_every: _Steps = 100
    """Steps between points on the loss curves."""
    validate_every: _Steps = 5000
    """Steps between validations. The last step is always validated."""
    save_seconds: Annotated[float, Field(ge=0)] = 300.0
    """Seconds between saves of the state that a run resumes from."""


class TrainConfig(Section):
    name: Annotated[str, Field(min_length=1, max_length=100)] = "run"
    """A label. In a file, it defaults to the file's name."""
    seed: Seed = 0
    """Seed of the first weights, and of the order, crops and flips of stored samples."""
    steps: _Steps = 600_000
    """Optimiser steps."""
    batch_size: Annotated[Whole, Field(ge=1, le=65536)] = 4
    """Samples in a step, over all processes together."""
    size: Annotated[Whole, Field(ge=16, le=MAX_SIDE)] = 512
    """Side of the square that the network sees of each sample."""
    short_side: Annotated[Whole, Field(ge=16, le=MAX_SIDE)] | None = None
    """Scale each sample to this short side before that square is cut from it."""
    flip: bool = True
    """Flip stored samples and pairs at random along each axis. A stream is fresh already."""
    ema: _Decay = 0.9
    """Decay of the weights' moving average, which is what is validated and saved."""
    init: str | None = None
    """A checkpoint of the same network to start from."""
    network: NetworkSettings = NetworkSettings()
    loss: LossSettings = LossSettings()
    optimizer: Optimizer = Optimizer()
    machine: Machine = Machine()
    data: dict[str, Any] = Field(default_factory=dict)
    """Recipe keys, applied where the data is a recipe."""


ConfigSource = Location | TrainConfig

CONFIGS = Schema(
    TrainConfig,
    noun="config",
    subfolder="train",
    paths=frozenset({"init"}),
    hub_names=frozenset({"loss.vgg"}),
    texts=frozenset(
        {"name", *(f"data.{k}" for k in RECIPES.paths | RECIPES.hub_names | RECIPES.texts)}
    ),
    replaces={"network.name": "network.width"},
)


def load_config(
    config: ConfigSource, *, steps: int | None = None, overrides: Overrides = ()
) -> TrainConfig:
    """Load and validate a shipped config's name, a YAML file or a `TrainConfig`."""
    layers = [*CONFIGS.layers(config, overrides), flag_layer({"steps": steps})]
    for_recipe = [_take_recipe_keys(layer) for layer in layers]
    RECIPES.validate(for_recipe)  # here, while each key's file and line are known
    data = {".".join(key): value for key, (value, _) in RECIPES.merge(for_recipe).items()}
    return CONFIGS.validate(layers).model_copy(update={"data": data})


def _take_recipe_keys(layer: Layer) -> Layer:
    keys = [key for key in layer.values if key[0] == "data" and key[1:]]
    if layer.values.get(("data",), {}) is None:
        del layer.values["data",]
    return replace(
        layer,
        values={key[1:]: layer.values.pop(key) for key in keys},
        lines={key[1:]: line for key, line in layer.lines.items() if key[0] == "data"},
    )
