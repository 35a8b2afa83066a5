"""Muon (Jordan et al., 2024): an optimiser that makes the momentum orthogonal.

torch's own Muon refuses convolutions, and computes in bfloat16, which most CPUs emulate slowly.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.9
_QUINTIC = (3.4445, -4.775, 2.0315)
_ITERATIONS = 4
_NARROWEST = 16


def suits_muon(weights: Tensor) -> bool:
    """Tell whether these are a hidden layer's weights. All other parameters are left to Adam."""
    return weights.ndim > 1 and min(weights.shape[:2]) >= _NARROWEST


def orthogonalised(matrices: Tensor) -> Tensor:
    """Bring each singular value that is not tiny close to 1, in a batch of matrices."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    a, b, c = _QUINTIC
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-9)
    for _ in range(_ITERATIONS):  # Newton-Schulz steps
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=a)
    return matrices


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[Tensor]) -> None:
        super().__init__(weights, {"lr": 0.0})
        self.found_inf: Tensor | None = None
        """If this is 1, a step changes nothing. torch's fused Adam has the same attribute."""

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            # On a GPU, launching a kernel costs more than these small products, so weights of one
            # shape are updated together. Frozen and unused weights have no gradient.
            by_shape = defaultdict[torch.Size, list[Tensor]](list)
            for weights in group["params"]:
                if weights.grad is not None:
                    by_shape[weights.shape].append(weights)
            for alike in by_shape.values():
                self._update(alike, group["lr"])

    def _update(self, alike: list[Tensor], rate: float) -> None:
        for weights in alike:
            if not self.state[weights]:
                self.state[weights]["momentum"] = torch.zeros_like(weights)
        gradients = [weights.grad for weights in alike if weights.grad is not None]
        momenta = [self.state[weights]["momentum"] for weights in alike]
        is_skipped = None if self.found_inf is None else self.found_inf.bool()
        if is_skipped is not None:
            for gradient, momentum in zip(gradients, momenta, strict=True):
                torch.where(is_skipped, momentum, gradient, out=gradient)  # It keeps the momentum.
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        ahead = torch.stack(torch._foreach_lerp(gradients, momenta, _MOMENTUM)).flatten(2)
        # This makes a step about as long as Adam's at the same rate.
        length = 0.2 * max(ahead.shape[1:]) ** 0.5 * rate
        steps = orthogonalised(ahead).reshape(len(alike), *alike[0].shape)
        if is_skipped is not None:
            steps.masked_fill_(is_skipped, 0)
        torch._foreach_sub_(alike, steps.unbind(), alpha=length)
