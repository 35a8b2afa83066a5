"""Sections of settings in which each plug-in has its keys under its own name."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import ConfigDict, GetCoreSchemaHandler, TypeAdapter, model_validator
from pydantic.fields import FieldInfo
from pydantic_core import CoreSchema, core_schema

from flaresynth.keys import Section
from flaresynth.plugins.registry import Kind, Plugin, find_plugin, registered

HAZE_MODEL_TASKS = ("lit", "nhr")
"""The tasks that a recipe chooses with `haze.model`, and not with `task`."""


@dataclass(frozen=True)
class PluginName:
    """Marks a key that names a plug-in, which must be registered. Editors offer the names."""

    kind: Kind

    def _check(self, name: str) -> str:
        find_plugin(self.kind, name)
        return name

    def __get_pydantic_core_schema__(
        self, source: Any, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._check, handler(source))

    def __get_pydantic_json_schema__(self, *_: object) -> dict[str, Any]:
        names = [name for name in registered(self.kind) if name not in HAZE_MODEL_TASKS]
        return {"enum": [*names, *[False] * ("off" in names)]}


class PluginSection(Section):
    """A section that also takes `NAME: {key: value}` for any registered plug-in of one kind."""

    model_config = ConfigDict(extra="allow")

    plugin_kind: ClassVar[Kind]

    @classmethod
    def plugin_fields(cls) -> dict[str, FieldInfo]:
        return {
            name: FieldInfo(annotation=plugin, default=None, description=plugin.__doc__)
            for name, plugin in registered(cls.plugin_kind).items()
            if not (plugin.has_own_section or name in cls.model_fields)
        }

    def named_plugins(self) -> dict[str, Any]:
        """Return the plug-ins that this section names, in the order in which it names them."""
        return dict(self.model_extra or {})

    def chosen_plugin(self, name: str) -> Any:
        """Return the plug-in of that name, with its keys from this section or at their defaults."""
        return self.named_plugins().get(name) or find_plugin(self.plugin_kind, name)()

    def implied_plugins(self) -> list[str]:
        """Return the names of plug-ins that another key chooses, such as `lights.law`."""
        return []

    @model_validator(mode="after")
    def _make_plugins(self) -> Self:
        given, implied = self.model_extra, self.implied_plugins()
        assert given is not None
        for name in implied:
            if not find_plugin(self.plugin_kind, name).is_shipped():
                if name in type(self).model_fields:
                    raise ValueError(
                        f"'{name}' is a key, so a {self.plugin_kind} needs another name"
                    )
                given.setdefault(name, {})
        for name, values in list(given.items()):
            if not isinstance(values, Plugin):
                plugin = find_plugin(self.plugin_kind, name)
                if plugin.has_own_section:
                    raise ValueError(f"the keys of {name} belong in a section of their own")
                # In a dict, so that an error's location starts with the plug-in's name.
                adapter = TypeAdapter(dict[str, plugin])  # type: ignore[valid-type]
                given[name] = adapter.validate_python({name: values})[name]
            if implied and name not in implied:
                del given[name]  # inherited from a file that chose another
        return self
