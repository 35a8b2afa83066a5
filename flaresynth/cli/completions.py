"""Types for text options, which tell a shell what to offer for them.

Click offers nothing for plain text, and its script turns the shell's own file names off.
"""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import CompletionItem

if TYPE_CHECKING:
    from flaresynth.recipe.schema import Schema


class CompletedText(click.types.StringParamType):
    """Text for which a shell offers the matching `words`, or else file names if `paths` is set."""

    def __init__(self, words: Callable[[], Iterable[str]] = list, paths: bool = False) -> None:
        self._words, self._paths = words, paths

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        matches = [CompletionItem(word) for word in self._words() if word.startswith(incomplete)]
        return matches or ([CompletionItem(incomplete, type="file")] if self._paths else [])


def schema_of(kind: str) -> "Schema[Any]":
    """Return the schema of a "recipe" or of a "config"."""
    if kind == "config":
        from flaresynth.training.config.loading import CONFIGS

        return CONFIGS
    from flaresynth.recipe.loading import RECIPES

    return RECIPES


def _settable_keys(kind: str) -> list[str]:
    keys = list(schema_of(kind).tree.keys())
    if kind == "config":
        keys += [f"data.{key}" for key in _settable_keys("recipe")]
    return [key for key in keys if not any(other.startswith(f"{key}.") for other in keys)]


def _model_names() -> Iterable[str]:
    from flaresynth.training.models import MODELS

    return MODELS


PATH = CompletedText(paths=True)
MODEL_OR_PATH = CompletedText(_model_names, paths=True)
RECIPE_NAME = CompletedText(lambda: schema_of("recipe").shipped())
CONFIG_NAME = CompletedText(lambda: schema_of("config").shipped())
RECIPE_OR_PATH = CompletedText(lambda: schema_of("recipe").shipped(), paths=True)
CONFIG_OR_PATH = CompletedText(lambda: schema_of("config").shipped(), paths=True)
RECIPE_KEY = CompletedText(lambda: _settable_keys("recipe"))
CONFIG_KEY = CompletedText(lambda: _settable_keys("config"))
