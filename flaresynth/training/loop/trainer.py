"""The optimiser step, for any network on any of Accelerate's devices, and the state to resume.

A step does not wait for the GPU, so the CPU can queue the next one. Whether a gradient is finite
therefore stays a tensor, and the GPU itself skips the update if it is not.
"""

import copy
import math
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor
from torch.nn import Parameter
from torch.optim import Optimizer

from flaresynth.errors import FlaresynthError
from flaresynth.progress import Progress
from flaresynth.synthesis.randomness import Draws
from flaresynth.training.config.settings import TrainConfig
from flaresynth.training.config.stages import Stage
from flaresynth.training.data.batches import Batch
from flaresynth.training.loop.machine import choose_precision, should_compile
from flaresynth.training.loop.muon import Muon, suits_muon
from flaresynth.training.losses.total import TotalLoss, describe_step
from flaresynth.training.networks import Restorer

_MOST_SKIPS = 50


def _optimizers(config: TrainConfig, weights: list[Parameter]) -> dict[str, Optimizer]:
    hidden = [w for w in weights if config.optimizer.kind == "muon" and suits_muon(w)]
    rest = [w for w in weights if not (hidden and suits_muon(w))]
    adam = torch.optim.Adam([{"params": rest}], betas=config.optimizer.betas, fused=True)
    return {"adam": adam, "muon": Muon(hidden)} if hidden else {"adam": adam}


class Trainer:
    def __init__(
        self,
        config: TrainConfig,
        network: Restorer,
        loss: TotalLoss | None,
        accelerator: Accelerator,
    ) -> None:
        """`loss` is the loss on pairs. A run that is only unsupervised has none."""
        self._config, self._accelerator, device = config, accelerator, accelerator.device
        self.steps_taken = 0
        self._skips = torch.zeros((), dtype=torch.long, device=device)
        """How many of the last steps were skipped in a row."""
        self._steps_to_check = _MOST_SKIPS
        self._has_user_code = not all(plugin.is_shipped() for plugin in config.plugins())
        self.network = network.to_training_device(device).train()
        self.average: Restorer = copy.deepcopy(self.network).requires_grad_(False).eval()
        self.stage = config.schedule()[0]
        self.earlier = copy.deepcopy(self.average) if config.staged else None
        """The averaged weights as they were when this stage began."""
        self.precision = choose_precision(config, device)
        self.compiled = should_compile(config, device)
        self._weights = list(self.network.parameters())
        self._ones = [torch.ones_like(weights) for weights in self._weights]
        self._optimizers = _optimizers(config, self._weights)
        self._scaler = torch.GradScaler(device.type, enabled=self.precision == torch.float16)
        self._forward: Any = accelerator.prepare_model(self.network)
        self._losses = {"supervised": loss, "fine_tuning": loss} if loss else {}
        if config.stages[1]:
            self._losses["unsupervised"] = TotalLoss(config.unsupervised)
        for each in self._losses.values():
            each.move_to(device)
        if self.compiled:
            self._forward = torch.compile(self._forward)
            if loss:
                loss.compile()

    def enter(self, stage: Stage) -> None:
        """Begin or continue a stage. A new one starts from averaged weights and new optimisers."""
        self.stage = stage
        if self.earlier is None or self.steps_taken != stage.steps.start:
            return
        ended = copy.deepcopy(self.average.state_dict())
        after_stage_2 = stage.name == "fine_tuning" and self._config.stages[1]
        goes_back = after_stage_2 and self._config.fine_tuning.start == "supervised"
        for network in (self.network, self.average):
            network.load_state_dict(self.earlier.state_dict() if goes_back else ended)
        self.earlier.load_state_dict(ended)
        self._optimizers = _optimizers(self._config, self._weights)

    def step(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """Take one step, and return the network's output and the values to log."""
        config, accelerator = self._config, self._accelerator
        # Stochastic depth then depends on the step alone, and no generator needs saving.
        torch.manual_seed(Draws(config.seed, self.steps_taken, accelerator.process_index).bits())
        rate = config.rate_at(self.steps_taken, self.stage)
        mixed = self.precision != torch.float32
        loss, step = self._losses[self.stage.name], self.steps_taken + 1
        with self.network.naming_errors(f"at step {step:,}"):
            with torch.autocast(accelerator.device.type, self.precision if mixed else None, mixed):
                output = self._forward(batch["input"])
                terms = loss(output, batch, step)
            try:
                accelerator.backward(self._scaler.scale(terms["total"]))
            except RuntimeError:
                loss.blame(output, batch, step)
                raise
        for optimizer in self._optimizers.values():
            optimizer.param_groups[0]["lr"] = rate
            self._scaler.unscale_(optimizer)
        norm = torch.nn.utils.clip_grad_norm_(self._weights, config.optimizer.clip or math.inf)
        # This waits for the GPU, because a user's code can be named only while the batch is here.
        if self._has_user_code and not (norm + terms["total"]).isfinite():
            self._blame(loss, output, batch)
        self._update(is_skipped=~norm.isfinite())

        values = {f"loss/{name}": value.detach() for name, value in terms.items()}
        values |= {"optimizer/gradient_norm": norm, "optimizer/rate": norm.new_full((), rate)}
        if focus := self.network.focus:
            values["afm/threshold"] = focus.last_threshold.to(norm.device)
            values["afm/masked_fraction"] = focus.last_masked_fraction.to(norm.device)
        return output.detach(), values

    def _blame(self, loss: TotalLoss, output: Tensor, batch: Batch) -> None:
        """Name a user's network or loss if it is the cause of a step that is not finite."""
        step, network = self.steps_taken + 1, self.network.plugin
        loss.blame(output, batch, step)
        is_last_try = int(self._skips) + 1 >= _MOST_SKIPS
        # In float16, a few steps are expected to overflow while the gradient's scale is found.
        if network.is_shipped() or (self.precision == torch.float16 and not is_last_try):
            return
        what = "has a gradient of" if output.isfinite().all() else "returned"
        error = network.failure(f"{what} NaN or infinity {describe_step(batch, step)}.")
        if step == 1 or is_last_try:
            raise error
        if not self._skips:
            Progress().warn(f"{error} That step is skipped.")

    @torch.no_grad()
    def _update(self, is_skipped: Tensor) -> None:
        """Apply the gradient unless it is skipped. All processes have the same one, and agree."""
        self.steps_taken += 1
        self._count_skip(is_skipped)
        # On Apple's GPUs, fused Adam may ignore `found_inf` (pytorch pull request 186360).
        if not (is_skipped.is_mps and is_skipped):
            for optimizer in self._optimizers.values():
                optimizer.found_inf = None if is_skipped.is_mps else is_skipped.float()  # type: ignore[attr-defined]
                optimizer.step()
        self._update_average(is_skipped)
        self._scaler.update()
        self.network.zero_grad()

    def _count_skip(self, is_skipped: Tensor) -> None:
        """Stop a run that has diverged. The count is read only when it could be at its limit."""
        self._skips = (self._skips + 1) * is_skipped
        self._steps_to_check -= 1
        if not self._steps_to_check:
            self._steps_to_check = _MOST_SKIPS - int(self._skips)
        if not self._steps_to_check:
            raise FlaresynthError(
                f"Training diverged: {_MOST_SKIPS} gradients in a row, up to step "
                f"{self.steps_taken:,}, were not finite. The last checkpoint is kept. Resume with "
                "--set machine.precision=float32, or start again with a lower optimizer.rate."
            )

    def _update_average(self, is_skipped: Tensor) -> None:
        # The decay starts low, so that the average soon forgets the random first weights.
        taken = self.steps_taken - self.stage.steps.start
        share = (1 - min(self._config.ema, taken / (taken + 9))) * ~is_skipped
        # The shares have the weights' shapes, or else a GPU would launch a kernel for each layer.
        shares = torch._foreach_mul(self._ones, share)
        torch._foreach_lerp_(list(self.average.parameters()), list(self._weights), shares)
        # A bad batch spoils batch norm's statistics too. The average holds the last good ones.
        for good, latest in zip(self.average.buffers(), self.network.buffers(), strict=True):
            torch.where(is_skipped, good, latest, out=good)
            latest.copy_(good)

    def state_dict(self) -> dict[str, Any]:
        return {"step": self.steps_taken} | {n: p.state_dict() for n, p in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps_taken = state["step"]
        for name, part in self._parts().items():
            if state[name]:  # a run that did not use float16 has no scaler's state
                part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        return {
            "network": self.network,
            "average": self.average,
            **({"earlier": self.earlier} if self.earlier else {}),
            **self._optimizers,
            "scaler": self._scaler,
        }
