"""Every key of a training config, with its default, its limits and its description."""

import math
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from flaresynth.keys import OneOrList, Section, Weight, Whole
from flaresynth.plugins.registry import Plugin
from flaresynth.recipe.limits import Seed
from flaresynth.recipe.models import MAX_SIDE
from flaresynth.training.config.loss_settings import LossSettings
from flaresynth.training.config.stages import (
    FineTuning,
    Positive,
    Stage,
    Unsupervised,
    share_steps,
)
from flaresynth.training.networks import NetworkSettings

_Steps = Annotated[Whole, Field(ge=1, le=10**9)]
_Decay = Annotated[float, Field(ge=0, lt=1, strict=True)]


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, int | float | str) else value


def _three_proportions(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 3 or not any(value):
        raise ValueError("give three proportions, not all 0, such as [100, 1, 10]")
    return value


class Optimizer(Section):
    """The optimiser and its learning rate schedule, which starts again in each stage."""

    kind: Literal["adam", "muon"] = "adam"
    """The optimiser. With `muon`, Muon trains the hidden layers and Adam the rest, which learns
    much more in a short run."""
    rate: Positive = 1e-4
    """Learning rate of the supervised stage."""
    betas: tuple[_Decay, _Decay] = (0.9, 0.99)
    """Adam's decay rates for the mean of the gradient and for the mean of its square."""
    warmup: Annotated[Whole, Field(ge=0)] = 0
    """Number of steps at the start of each stage over which the learning rate rises from 0."""
    halve_at: Annotated[tuple[_Steps, ...], OneOrList(_as_list)] = ()
    """The steps, counted from the start of each stage, after which the learning rate halves."""
    cooldown: Annotated[float, Field(ge=0, le=1, strict=True)] = 0.0
    """Fraction of each stage, at its end, in which the learning rate falls to 0 along a cosine."""
    cycle: Annotated[Whole, Field(ge=0)] = 0
    """Number of steps in which a cyclic learning rate climbs to its peak. It falls back in as many
    steps, and repeats. 0 means no cycle."""
    cycle_peak: Annotated[float, Field(ge=1, le=100, strict=True)] = 1.2
    """Peak of the cyclic learning rate, as a multiple of the learning rate."""
    clip: Positive | None = None
    """Largest norm of the gradient. A larger gradient is scaled down to it."""

    def rate_at(self, step: int, steps: int) -> float:
        """Return the learning rate when `step` of a stage's `steps` have been taken."""
        rising = min(1, (step + 1) / max(self.warmup, 1))
        left = min(1, (1 - step / steps) / self.cooldown) if self.cooldown else 1
        halvings = sum(step >= milestone for milestone in self.halve_at)
        climbed = 1 - abs(step / self.cycle % 2 - 1) if self.cycle else 0
        rate = self.rate * (1 + (self.cycle_peak - 1) * climbed)
        return rate * rising * (1 - math.cos(math.pi * left)) / 2 / math.pow(2, halvings)


class Machine(Section):
    """How the run is computed and logged. These keys may change when a run is resumed."""

    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """Precision of the network's arithmetic. `auto` is mixed precision on an NVIDIA GPU (bfloat16
    if the GPU has it), and float32 elsewhere."""
    compile: Literal["auto", True, False] = "auto"
    """Whether to use `torch.compile`. `auto` uses it for runs of 2,000 steps or more on an NVIDIA
    GPU, if Triton and a C compiler are installed."""
    log_every: _Steps = 100
    """Number of steps between logged losses. Each logged value is the mean over those steps."""
    validate_every: _Steps = 5000
    """Number of steps between validations, each of which also saves the run and logs pictures. The
    last step of each stage is always validated."""
    save_seconds: Annotated[float, Field(ge=0)] = 300.0
    """Seconds between saves of the state from which the run resumes."""
    trackers: Annotated[tuple[str, ...], OneOrList(_as_list)] = ()
    """Names of Accelerate's trackers, such as `wandb` or `mlflow`, that also get the losses, scores
    and settings. Some send them to a server. The CSV and TensorBoard logs are always written."""


class TrainConfig(Section):
    """Everything that decides a training run, apart from its data."""

    name: Annotated[str, Field(min_length=1, max_length=100)] = "run"
    """Name of the config, for messages and logs. In a file, it defaults to the file's name."""
    seed: Seed = 0
    """Seed of the initial weights, and of the order, crops and flips of stored samples."""
    steps: _Steps = 600_000
    """Number of optimiser steps, in all stages together."""
    stages: Annotated[tuple[Weight, Weight, Weight], BeforeValidator(_three_proportions)] = (
        1,
        0,
        0,
    )
    """Proportions in which the supervised, unsupervised and fine-tuning stages share the steps. 0
    leaves a stage out. The last two need `--real`."""
    batch_size: Annotated[Whole, Field(ge=1, le=65536)] = 4
    """Number of samples per step, in all processes together."""
    size: Annotated[Whole, Field(ge=16, le=MAX_SIDE)] = 512
    """Side of the square, in pixels, that is cropped from each sample for training."""
    short_side: Annotated[Whole, Field(ge=16, le=MAX_SIDE)] | None = None
    """Short side, in pixels, to which each sample is scaled before it is cropped. By default only
    large samples are shrunk, to `network.working_size`, as `restore` shrinks photos."""
    flip: bool = True
    """Whether samples that are used more than once are flipped at random along each axis. A
    streamed recipe has its own keys for flips."""
    turn: bool = False
    """Whether every sample is rotated by a random multiple of 90 degrees."""
    ema: _Decay = 0.9
    """Decay of the moving average of the weights. That average is what is validated and saved."""
    init: str | None = None
    """A checkpoint of the same network, whose weights the run starts from. `flare` and `haze` are
    the shipped models, which also set the keys under `network`."""
    network: NetworkSettings = NetworkSettings()
    loss: LossSettings = LossSettings()
    optimizer: Optimizer = Optimizer()
    unsupervised: Unsupervised = Unsupervised()
    fine_tuning: FineTuning = FineTuning()
    machine: Machine = Machine()
    data: dict[str, Any] = Field(default_factory=dict)
    """Changes to the keys of the recipe, where `--data` is a recipe."""

    @property
    def staged(self) -> bool:
        """Whether the run has a stage that learns from real photos."""
        return any(self.stages[1:])

    def plugins(self) -> list[Plugin]:
        """Return the network, and the losses of the stages that the run has."""
        supervised, unsupervised, fine_tuning = self.stages
        return [
            self.network.plugin,
            *(self.loss.losses() if supervised or fine_tuning else ()),
            *(self.unsupervised.losses() if unsupervised else ()),
        ]

    def scaled_side(self, short_side: int) -> int:
        """Return the short side to which a sample is scaled before it is cropped."""
        return self.short_side or min(short_side, max(self.size, self.network.working_size))

    def schedule(self) -> list[Stage]:
        return share_steps(self.steps, self.stages)

    def rate_at(self, step: int, stage: Stage) -> float:
        """Return the learning rate when `step` steps of the whole run have been taken."""
        own = self.optimizer if stage.name == "supervised" else getattr(self, stage.name)
        optimizer = self.optimizer.model_copy(update={"rate": own.rate})
        return optimizer.rate_at(step - stage.steps.start, len(stage.steps))
