"""The networks. `NetworkSettings` imports without torch; the rest is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from flaresynth.training.networks.settings import NetworkSettings

if TYPE_CHECKING:
    from flaresynth.training.networks.focus import AdaptiveFocus
    from flaresynth.training.networks.registry import build_network
    from flaresynth.training.networks.restorer import Restorer

__all__ = ["AdaptiveFocus", "NetworkSettings", "Restorer", "build_network"]

_HOMES = {"AdaptiveFocus": "focus", "Restorer": "restorer", "build_network": "registry"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
