"""Uformer's attention within 8×8 windows, on maps laid out N×H×W×C."""

import torch
from torch import Tensor, nn
from torch.nn import functional

WINDOW = 8
_TOKENS = WINDOW * WINDOW
_SHIFT = WINDOW // 2
_OFFSETS = 2 * WINDOW - 1
_UNRELATED = -100.0


def _to_windows(x: Tensor) -> Tensor:
    """Rearrange N×H×W×C as N × token × window × C."""
    batch, height, width, channels = x.shape
    grid = x.reshape(batch, height // WINDOW, WINDOW, width // WINDOW, WINDOW, channels)
    return grid.permute(0, 2, 4, 1, 3, 5).reshape(batch, _TOKENS, -1, channels).contiguous()


def _from_windows(windows: Tensor, height: int, width: int) -> Tensor:
    grid = windows.reshape(len(windows), WINDOW, WINDOW, height // WINDOW, width // WINDOW, -1)
    return grid.permute(0, 3, 1, 4, 2, 5).reshape(len(windows), height, width, -1)


def _wrapped_apart(height: int, width: int, device: torch.device) -> Tensor:
    """Tell which tokens the shift joined from opposite edges, as window × query × key."""
    rows, columns = (torch.arange(side, device=device) >= side - _SHIFT for side in (height, width))
    cells = _to_windows((2 * rows[:, None] + columns)[None, :, :, None])[0, :, :, 0].T.contiguous()
    return cells[:, :, None] != cells[:, None, :]


def _offset_index() -> Tensor:
    """Return the row of the bias table for each query and key."""
    token = torch.arange(_TOKENS)
    down, across = (p[:, None] - p + WINDOW - 1 for p in (token // WINDOW, token % WINDOW))
    return _OFFSETS * down + across


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    if not (mask.is_cpu and mask.requires_grad):
        return functional.scaled_dot_product_attention(query, key, value, mask)
    # The CPU's fused kernel cannot train the mask. This gives the same values as torch's fallback,
    # which is slower because it also searches for rows that are masked entirely.
    factor = query.shape[3] ** -0.25
    scores: Tensor = (query * factor) @ (key * factor).mT
    return scores.add_(mask).softmax(-1) @ value


class _Projections(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.to_q = nn.Linear(channels, channels)
        self.to_kv = nn.Linear(channels, 2 * channels)

    def forward(self, x: Tensor) -> list[Tensor]:
        # Keys and values come out apart, so that each is contiguous with no copy.
        halves = zip(self.to_kv.weight.chunk(2), self.to_kv.bias.chunk(2), strict=True)
        return [self.to_q(x), *(functional.linear(x, weight, bias) for weight, bias in halves)]


class WindowAttention(nn.Module):
    relative_position_index: Tensor

    def __init__(self, channels: int, heads: int, shifted: bool) -> None:
        super().__init__()
        self.heads, self.shifted = heads, shifted
        self.relative_position_bias_table = nn.Parameter(torch.empty(_OFFSETS**2, heads))
        nn.init.trunc_normal_(self.relative_position_bias_table, std=0.02)
        self.register_buffer("relative_position_index", _offset_index())
        self.qkv = _Projections(channels)
        self.proj = nn.Linear(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        batch, height, width, channels = x.shape
        if self.shifted:
            x = x.roll((-_SHIFT, -_SHIFT), (1, 2))
        windows = _to_windows(x)
        # The fused kernels take four dimensions only. With each window's heads counted as heads of
        # the image, one mask serves the whole batch.
        query, key, value = (
            part.view(batch, _TOKENS, -1, channels // self.heads).transpose(1, 2)
            for part in self.qkv(windows)
        )
        mask = self._mask(height, width, query.dtype)
        attended = _attend(query, key, value, mask)
        x = _from_windows(self.proj(attended.transpose(1, 2).reshape(windows.shape)), height, width)
        return x.roll((_SHIFT, _SHIFT), (1, 2)) if self.shifted else x

    def _mask(self, height: int, width: int, dtype: torch.dtype) -> Tensor:
        """Return the attention bias, as 1 × (window, head) × query × key.

        Its rows are contiguous and 64 long, which gives the alignment that the fused kernels need.
        """
        bias = self.relative_position_bias_table[self.relative_position_index]
        bias = bias.permute(2, 0, 1).contiguous().to(dtype)
        mask = bias.expand(height * width // _TOKENS, -1, -1, -1)
        if self.shifted:
            mask = mask + _wrapped_apart(height, width, bias.device)[:, None].to(dtype) * _UNRELATED
        return mask.reshape(1, -1, _TOKENS, _TOKENS)
