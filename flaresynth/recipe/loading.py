"""Loading a recipe."""

from flaresynth.recipe.layers import Location, Overrides, Schema, flag_layer
from flaresynth.recipe.models import Recipe

__all__ = ["RECIPES", "Location", "Overrides", "RecipeSource", "load_recipe"]

RecipeSource = Location | Recipe

RECIPES = Schema(
    Recipe,
    noun="recipe",
    subfolder=".",
    paths=frozenset({"backgrounds.path", "flares.path", "depth.path"}),
    hub_names=frozenset({"depth.model"}),
    texts=frozenset({"depth.revision", "name"}),
    replaces={
        "flares.path": "flares.generate",
        "flares.generate": "flares.path",
        "backgrounds.builtin": "backgrounds.path",
        "depth.model": "depth.revision",
    },
)


def load_recipe(
    recipe: RecipeSource,
    *,
    backgrounds: Location | None = None,
    flares: Location | None = None,
    samples: int | None = None,
    overrides: Overrides = (),
) -> Recipe:
    """Load and validate a shipped recipe's name, a YAML file or a `Recipe`.

    `overrides` is like `{"lights.fov": 60}` or `["lights.fov=60"]`. `samples` is the size of the
    train split. Paths come back absolute.
    """
    flags = {"backgrounds.path": backgrounds, "flares.path": flares, "splits.train": samples}
    return RECIPES.validate([*RECIPES.layers(recipe, overrides), flag_layer(flags)])
