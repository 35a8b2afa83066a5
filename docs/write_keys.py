"""Write keys.md from the typed models: python docs/write_keys.py"""

import json
from pathlib import Path

from flaresynth import Recipe, TrainConfig

HEAD = """# Keys

Written from the typed models by `python docs/write_keys.py`. A default applies where no file in
the `extends` chain gives the key. Where a default is a pair, one number fixes the value.
"""


def allowed(schema):
    options = [*schema.get("anyOf", []), *schema.get("prefixItems", [])[:1]]
    if options:
        return allowed(options[0])
    if "enum" in schema:
        return ", ".join(f"`{json.dumps(value).strip(chr(34))}`" for value in schema["enum"])
    low, high = schema.get("minimum", schema.get("ge")), schema.get("maximum", schema.get("le"))
    return "" if None in (low, high) else f"{low:,.11g} to {high:,.11g}"


def rows(model, prefix=""):
    schemas, defaults = model.model_json_schema()["properties"], model().model_dump(mode="json")
    for name, field in model.model_fields.items():
        if hasattr(field.annotation, "model_fields"):
            yield from rows(field.annotation, f"{prefix}{name}.")
        else:
            default = "" if defaults[name] is None else f"`{json.dumps(defaults[name])}`"
            meaning = " ".join(field.description.split())
            cells = [f"`{prefix}{name}`", default.replace('"', ""), allowed(schemas[name]), meaning]
            yield f"| {' | '.join(cells)} |\n"


def page():
    return HEAD + "".join(
        f"\n## {title}\n\n| Key | Default | Allowed | Meaning |\n|---|---|---|---|\n"
        + "".join(rows(model))
        for title, model in (("Recipes", Recipe), ("Training configs", TrainConfig))
    )


if __name__ == "__main__":
    Path(__file__).with_name("keys.md").write_text(page(), "utf-8", newline="\n")
