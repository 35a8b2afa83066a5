"""Loading a training config from its files and overrides."""

from dataclasses import replace

from flaresynth.errors import InputError
from flaresynth.paths import Location
from flaresynth.plugins.registry import registered
from flaresynth.recipe.loading import RECIPES
from flaresynth.recipe.schema import Overlay, Overrides, Schema, flag_overlay
from flaresynth.training.config.settings import TrainConfig
from flaresynth.training.models import PREFIX, network_keys, shipped_model
from flaresynth.training.networks.settings import drop_replaced_networks_keys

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
    name_prefixes=(PREFIX,),
)


def config_overlays(config: ConfigSource, overrides: Overrides) -> list[Overlay]:
    """Return an overlay for each of the config's files, and a last one for the overrides."""
    overlays = [_with_loss_weights(overlay) for overlay in CONFIGS.overlays(config, overrides)]
    _start_from_shipped_model(overlays)
    return overlays


def validate_config(overlays: list[Overlay], steps: int | None = None) -> TrainConfig:
    own, for_recipe = zip(*map(_split_off_data, overlays), strict=True)
    data = {".".join(key): value for key, (value, _) in RECIPES.merge([*for_recipe]).items()}
    _check_recipe_values([*for_recipe], list(data))
    drop_replaced_networks_keys([*own])
    config = CONFIGS.validate([*own, flag_overlay({"steps": steps})])
    if config.steps < (count := sum(map(bool, config.stages))):
        raise InputError(f"steps is {config.steps}, but each of the {count} stages needs one.")
    if config.short_side and config.size > config.short_side:
        raise InputError(
            f"size is {config.size}, but samples are scaled to a short_side of {config.short_side} "
            "before they are cropped. Raise short_side too, and data.size for a recipe."
        )
    return config.model_copy(update={"data": data})


def _start_from_shipped_model(overlays: list[Overlay]) -> None:
    """If `init` names a shipped model, lay its network's keys over those of our own configs.

    The user's files and overrides come later, so that a conflict with them is reported.
    """
    last = next((each for each in reversed(overlays) if ("init",) in each.values), None)
    if last is None or not (model := shipped_model(last.values["init",], last.folder)):
        return
    last.values["init",] = PREFIX + model
    keys = network_keys(model)
    names = [each.values.get(("network", "name")) for each in reversed(overlays)]
    if next(filter(None, names), TrainConfig().network.name) == keys["name"]:
        values = dict(CONFIGS.tree.flatten({"network": keys}))
        position = sum(each.is_shipped for each in overlays)
        overlays.insert(position, Overlay(values, f"the model {model}", is_shipped=True))


def _with_loss_weights(overlay: Overlay) -> Overlay:
    """Let every loss take its weight both as `NAME: 0.1` and as `NAME: {weight: 0.1}`."""
    values = {}
    for key, value in overlay.values.items():
        is_in_section = key[0] in ("loss", "unsupervised") and len(key) > 1
        if loss := is_in_section and registered("loss").get(key[1]):
            if loss.is_shipped() and key[2:] == ("weight",):
                key = key[:2]
            elif not loss.is_shipped() and not key[2:] and type(value) in (int, float):
                key = (*key, "weight")
        values[key] = value
    return replace(overlay, values=values)


def _split_off_data(overlay: Overlay) -> tuple[Overlay, Overlay]:
    """Return the config's own keys, and the keys under `data` as a recipe's overlay."""
    data = {key[1:]: value for key, value in overlay.values.items() if key[0] == "data" and key[1:]}
    own = {
        key: value
        for key, value in overlay.values.items()
        if key[0] != "data" or not (key[1:] or value is None)
    }
    lines = {key[1:]: line for key, line in overlay.lines.items() if key[0] == "data"}
    return replace(overlay, values=own), replace(overlay, values=data, lines=lines)


def _check_recipe_values(overlays: list[Overlay], names: list[str]) -> None:
    """Refuse a value that is wrong in any recipe, while its file and line are still known.

    Whether the keys fit together depends on the recipe, so `train` checks that.
    """
    try:
        RECIPES.validate(overlays)
    except InputError as error:
        lines = str(error).splitlines()
        if wrong := [line for line in lines if any(f": {name} = " in line for name in names)]:
            raise InputError("\n".join(wrong)) from None
