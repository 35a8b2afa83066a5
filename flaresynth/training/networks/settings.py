"""The `network` section of a config, which checkpoints store too. It imports no torch."""

import functools
import operator
from collections import defaultdict
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, PrivateAttr, field_validator, model_validator
from pydantic.fields import FieldInfo

from flaresynth.errors import InputError
from flaresynth.keys import Section, Switch, Whole
from flaresynth.plugins.registry import Kind, describe_missing, find_plugin, registered
from flaresynth.recipe.models import MAX_SIDE
from flaresynth.recipe.schema import Overlay
from flaresynth.training.networks.network import Network

WORKING_SIZE = 512
"""The short side at which the five published flare networks are trained and tested."""
_DEFAULT_NETWORK = "lite"
_ONLY_FOR_RESTORING = {"working_size", "map_scales"}
# Release 0.1.0 stored all of these keys for every network. At these values they mean nothing.
_UNSET = {
    "width": None,
    "refinement_blocks": 1,
    "priors": "both",
    "block": "naf",
    "latent_blocks": 8,
}


def _list_names(schema: dict[str, Any]) -> None:
    schema["enum"] = list(registered("network"))


class NetworkSettings(Section):
    """The keys that all networks share, beside the keys of the chosen network."""

    model_config = ConfigDict(extra="allow")

    plugin_kind: ClassVar[Kind] = "network"

    name: str = Field(default=_DEFAULT_NETWORK, json_schema_extra=_list_names)
    """The network to train: one of ours, or one from a plug-in."""
    afm: Annotated[Literal["off", "learned", "ones"], Switch("learned", "off")] = "off"
    """The Adaptive Focus Module. `learned` (or true) hides the pixels that are darker than a
    learned threshold. `ones` hides nothing and keeps the fusion, for the ablation."""
    working_size: Annotated[Whole, Field(ge=16, le=MAX_SIDE)] = WORKING_SIZE
    """The largest short side, in pixels, at which `restore` and validation run the network. Lower
    it for a network that is trained on small whole frames."""

    _plugin: Network = PrivateAttr()

    if TYPE_CHECKING:

        def __init__(self, **keys: Any) -> None: ...

    @property
    def plugin(self) -> Network:
        """The chosen network, which holds its own keys and its declarations."""
        return self._plugin

    def differences(self, other: "NetworkSettings") -> dict[str, tuple[Any, Any]]:
        """Return each key that keeps weights from fitting both, with its value here and there."""
        if self.name != other.name:
            return {"name": (self.name, other.name)}
        ignored = _ONLY_FOR_RESTORING if self.plugin.is_shipped() else {"working_size"}
        ours, theirs = (each.model_dump(exclude=ignored) for each in (self, other))
        values = {key: (ours.get(key), theirs.get(key)) for key in ours | theirs}
        return {key: pair for key, pair in values.items() if pair[0] != pair[1]}

    @classmethod
    def plugin_fields(cls) -> dict[str, FieldInfo]:
        return {key: _shared_field(fields) for key, fields in _owners_by_key().items()}

    @field_validator("name")
    @classmethod
    def _is_registered(cls, name: str) -> str:
        find_plugin("network", name)
        return name

    @model_validator(mode="after")
    def _make_plugin(self) -> Self:
        if hasattr(self, "_plugin"):  # pydantic calls this again for a section of a config
            return self
        network, keys = find_plugin("network", self.name), self.model_extra
        assert keys is not None
        if network.is_shipped() and keys.get("width") is None:  # which asks for the default
            keys.pop("width", None)
        for key in [key for key in keys if key not in network.model_fields]:
            if key in _UNSET and keys[key] == _UNSET[key]:
                del keys[key]
            elif owners := _owners_by_key().get(key):
                raise ValueError(f"{key} is for {', '.join(owners)}, not {self.name}")
        self._plugin = network.model_validate(keys)
        self._plugin.check_declarations()
        if self._plugin.dehazes and self.afm != "off":
            raise ValueError(f"afm hides the dark pixels, which {self.name} has to restore")
        # Defaults are stored too, so that a checkpoint does not change when a default does.
        keys.clear()
        keys.update(self._plugin.model_dump(mode="json"))
        return self


def _owners_by_key() -> dict[str, dict[str, FieldInfo]]:
    owners = defaultdict[str, dict[str, FieldInfo]](dict)
    for name, network in registered("network").items():
        for key, field in network.model_fields.items():
            owners[key][name] = field
    return owners


def _shared_field(fields: dict[str, FieldInfo]) -> FieldInfo:
    """Describe one key for editors and the manual, given its field in each network that has it."""
    texts = dict.fromkeys(field.description for field in fields.values() if field.description)
    if len(fields) == 1:
        ((name, field),) = fields.items()
        description = " ".join([f"For {name} only.", *texts])
        return FieldInfo.from_annotated_attribute(
            field.rebuild_annotation(), Field(field.default, description=description)
        )
    defaults = [f"{field.default} for {name}" for name, field in fields.items()]
    kinds = functools.reduce(operator.or_, (f.rebuild_annotation() for f in fields.values()))
    description = " ".join([*texts, f"The default is {', '.join(defaults)}."])
    if any(find_plugin("network", name).is_shipped() for name in fields):
        kinds |= None
    return FieldInfo(annotation=kinds, default=None, description=description)


def drop_replaced_networks_keys(overlays: list[Overlay]) -> None:
    """Where an overlay chooses another network, remove the old network's keys from earlier ones."""
    name_key, name = ("network", "name"), _DEFAULT_NETWORK
    for index, overlay in enumerate(overlays):
        chosen = str(overlay.values.get(name_key, name))
        if chosen == name:
            continue
        if chosen not in registered("network"):  # said first, since its keys are unknown too
            raise InputError(f"{overlay.where(name_key)}: {describe_missing('network', chosen)}")
        replaced = {("network", key) for key in find_plugin("network", name).model_fields}
        for earlier in overlays[:index]:
            earlier.values = {k: v for k, v in earlier.values.items() if k[:2] not in replaced}
        name = chosen
