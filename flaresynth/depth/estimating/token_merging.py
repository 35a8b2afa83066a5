"""Speeds up a vision transformer by treating similar tokens as one, after Bolya et al. (2023).

Each layer merges tokens anew, and every token gets its group's change. So the decoder still gets
a whole grid, in which each token keeps its own detail.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_MERGED_SHARE = 0.42


def merge_tokens_in_later_layers(layers: Sequence[Any]) -> None:
    """Change the second half of DPT's layers in place. They feed only its two coarsest maps."""
    for layer in layers[len(layers) // 2 :]:
        layer.forward = partial(_run_merged, layer.forward, layer.layernorm_before)


def _run_merged(
    forward: Callable[[Tensor], Tensor], normalise: Callable[[Tensor], Tensor], batch: Tensor
) -> Tensor:
    [tokens] = batch
    groups, sizes = group_similar(normalise(tokens), int(_MERGED_SHARE * len(tokens)))
    means = tokens.new_zeros(len(sizes), tokens.shape[1]).index_add_(0, groups, tokens)
    means /= sizes[:, None]
    change: Tensor = forward(means[None])[0] - means
    return batch + change[groups]


def group_similar(tokens: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return each token's group and each group's size, with `count` fewer groups than tokens.

    Tokens at odd places may join the most similar one at an even place. The first token is the
    class token, and stays alone.
    """
    directions = functional.normalize(tokens, dim=1)
    places = torch.arange(len(tokens))
    joining, joined = places[1::2], places[2::2]
    similarity, partners = (directions[joining] @ directions[joined].T).max(1)
    closest = similarity.topk(count).indices
    places[joining[closest]] = joined[partners[closest]]
    _, groups, sizes = places.unique(return_inverse=True, return_counts=True)  # type: ignore[no-untyped-call]
    return groups, sizes
