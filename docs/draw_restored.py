"""Draw the README's picture: one scene with flare and in fog, and what our models make of each.

Run `python docs/draw_restored.py` after a shipped model changes.
"""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

import flaresynth
from flaresynth.training.checkpoints import load_checkpoint
from flaresynth.training.restoring import restore_pixels

PICTURE = Path(__file__).parent / "restored.jpg"
SIDE, GAP = 512, 6
# The models were trained on scenes of another seed.
SCENE = {"backgrounds.seed": 1011, "backgrounds.flip_x": 0, "lights.fov": 65, "size": SIDE}
SAMPLES = [  # the model, the recipe, its other keys and the sample's index
    ("flare", "night", {}, 5),
    ("haze", "foggy-night", {"backgrounds.homes": 0}, 0),
]


def panels():
    """Yield each picture with its caption."""
    for model, recipe, keys, index in SAMPLES:
        samples = flaresynth.stream(recipe, length=index + 1, scenes=1, overrides=SCENE | keys)
        spoilt = samples.arrays(index)["input"]
        yield spoilt, f"Generated: {recipe}"
        yield (
            restore_pixels(load_checkpoint(model).network, spoilt).clean,
            f"Restored: {model} model",
        )


def main():
    sheet = Image.new("RGB", (2 * len(SAMPLES) * (SIDE + GAP) - GAP, SIDE), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(26)
    for column, (pixels, caption) in enumerate(panels()):
        left = column * (SIDE + GAP)
        sheet.paste(Image.fromarray(pixels), (left, 0))
        place = left + 12, SIDE - 12
        pen.text(place, caption, "white", font, "lb", stroke_width=2, stroke_fill="black")
    sheet.save(PICTURE, quality=88)


if __name__ == "__main__":
    main()
