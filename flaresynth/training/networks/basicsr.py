"""Recognising the network in a BasicSR-style checkpoint, which holds weights and no settings."""

from typing import Any

from pydantic import ValidationError
from torch import Tensor

from flaresynth.errors import InputError
from flaresynth.training.networks.settings import NetworkName, NetworkSettings

# The first convolution, whose outputs give the width, and the last.
_ENDS: dict[NetworkName, tuple[str, str]] = {
    "uformer": ("input_proj.proj.0.weight", "output_proj.proj.0.weight"),
    "restormer": ("patch_embed.proj.weight", "output.weight"),
    "mprnet": ("shallow_feat1.0.weight", "tail.weight"),
    "hinet": ("conv_01.weight", "last.weight"),
    "unet": ("Conv1.conv.0.weight", "Conv_1x1.weight"),
}
_UNUSED_IN_MPRNET = ("regressor.", "choice_conv.")


def recognise(content: Any, file: str) -> tuple[NetworkSettings, dict[str, Tensor]]:
    """The settings that the weights imply, and the weights under a `Restorer`'s keys."""
    weights = _weights(content)
    for name, ends in _ENDS.items():
        if all(key in weights and weights[key].ndim == 4 for key in ends):
            settings = _settings(name, weights, file)
            unused = _UNUSED_IN_MPRNET if name == "mprnet" else ()
            return settings, {
                f"body.{k}": v for k, v in weights.items() if not k.startswith(unused)
            }
    found = f"Its first weight is {next(iter(weights))}." if weights else "It holds no weights."
    raise InputError(
        f"{file} has no flaresynth settings, and its weights are not those of a network that can "
        f"be recognised ({', '.join(_ENDS)}). {found}"
    )


def _weights(content: Any) -> dict[str, Tensor]:
    if isinstance(content, dict):
        content = content.get("params_ema", content.get("params", content))
    if not isinstance(content, dict):
        return {}
    return {
        str(key).removeprefix("module."): value
        for key, value in content.items()
        if isinstance(value, Tensor)
    }


def _settings(name: NetworkName, weights: dict[str, Tensor], file: str) -> NetworkSettings:
    width, outputs = (len(weights[key]) for key in _ENDS[name])
    if outputs != 6:
        raise InputError(
            f"{file} holds a {name} with {outputs} output channels. Only those with 6 load: the "
            "clean image, then the flare."
        )
    refinements = {key.split(".")[1] for key in weights if key.startswith("refinement.")}
    try:
        return NetworkSettings(name=name, width=width, refinement_blocks=len(refinements) or 1)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(
            f"{file} holds a {name} of width {width}, which cannot be built: {reason}."
        ) from None
