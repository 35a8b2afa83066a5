"""Write reference/keys.md from the typed models: python docs/write_keys.py"""

import json
from pathlib import Path

from pydantic import TypeAdapter

from flaresynth import Recipe, Task, TrainConfig
from flaresynth.plugins.registry import registered
from flaresynth.recipe.unread import EVERY_TASK_READS, is_within

PAGE = Path(__file__).parent / "reference/keys.md"
HEAD = """# Keys

`python docs/write_keys.py` writes this page from the code. A default applies where no file in the
`extends` chain gives the key. Where a key holds a range, one number fixes the value. A
[plug-in](../guides/extend.md) adds its own keys.
"""
READ_BY = """\
"Read by" names the tasks that read a key; a key is refused in a recipe of any other task. `lit` and
`nhr` are `task: haze` with that `haze.model`, and "yours" is a task from a plug-in.

"""


def shown(value):
    return f"`{json.dumps(value)}`".replace('"', "")


def allowed(schema):
    """Describe the values that a key's JSON schema allows."""
    options = [*schema.get("anyOf", []), *schema.get("prefixItems", [])[:1]]
    if options:
        return allowed(options[0])
    if "enum" in schema:
        return ", ".join(
            shown(value) for value in schema["enum"] if value is not False or True in schema["enum"]
        )
    low, high = schema.get("minimum", schema.get("ge")), schema.get("maximum", schema.get("le"))
    return "" if None in (low, high) else f"{low:,.11g} to {high:,.11g}"


def keys(model, prefix=""):
    """Yield each key's name, default, schema and description, with those that our plug-ins add."""
    schemas, defaults = model.model_json_schema()["properties"], model().model_dump(mode="json")
    added = model.plugin_fields()
    for name, field in (model.model_fields | added).items():
        if getattr(field.annotation, "model_fields", None):
            yield from keys(field.annotation, f"{prefix}{name}.")
        elif name in added:
            schema = TypeAdapter(field.rebuild_annotation()).json_schema()
            yield prefix + name, field.default, schema, field.description
        else:
            yield prefix + name, defaults[name], schemas[name], field.description


def readers(key):
    """Name the tasks that declare that they read this recipe key."""
    if is_within(key, EVERY_TASK_READS):
        return "all"
    tasks = {f"`{name}`": task for name, task in registered("task").items()}
    tasks["yours"] = Task
    names = [name for name, task in tasks.items() if is_within(key, task.reads)]
    return "all" if len(names) == len(tasks) else ", ".join(names)


def table(model):
    columns = ["Key", "Default", "Allowed", *["Read by"] * (model is Recipe), "Meaning"]
    lines = [f"| {' | '.join(columns)} |", "|---" * len(columns) + "|"]
    for key, default, schema, description in keys(model):
        cells = {
            "Key": f"`{key}`",
            "Default": "" if default is None else shown(default),
            "Allowed": allowed(schema),
            "Read by": readers(key),
            "Meaning": " ".join(description.split()),
        }
        lines.append(f"| {' | '.join(cells[column] for column in columns)} |")
    return "\n".join(lines) + "\n"


def page():
    recipes, configs = READ_BY + table(Recipe), table(TrainConfig)
    return f"{HEAD}\n## Recipes\n\n{recipes}\n## Training configs\n\n{configs}"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
