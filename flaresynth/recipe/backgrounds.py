"""The keys that choose the backgrounds, and say how they are framed and exposed."""

import re
from pathlib import PureWindowsPath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from flaresynth.keys import Ordered, Pair, Probability, Section, Weight, Whole, number
from flaresynth.recipe.limits import MAX_GENERATED, Gain, Seed, Text
from flaresynth.recipe.unread import flat_values


def _check_pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"must be `folder` or a regular expression ({error})") from None
    return text


def _as_subfolder_weights(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    weights = flat_values(value)  # the loader splits a folder's name at its dots, like any key
    for name in weights:
        if not name or ".." in PureWindowsPath(name).parts or PureWindowsPath(name).anchor:
            raise ValueError(f"'{name}' is not a folder within backgrounds.path")
    return {PureWindowsPath(name).as_posix(): weight for name, weight in weights.items()}


class Lists(Section):
    train: str | None = None
    """A text file that lists the photos or subfolders of the train split, one per line, relative to
    `backgrounds.path`. If only other splits have lists, the train split gets the remaining photos.
    Lists take precedence over `backgrounds.group`."""
    val: str | None = None
    """A text file that lists the photos or subfolders of the validation split, one per line,
    relative to `backgrounds.path`."""
    test: str | None = None
    """A text file that lists the photos or subfolders of the test split, one per line, relative to
    `backgrounds.path`."""


class Backgrounds(Section):
    path: str | None = None
    """Folder or URL of the background photos. Its subfolders are included."""
    licence: Text | None = None
    """Licence of the photos. It is written into the manifest and the dataset card."""
    builtin: bool | Literal["night"] = False
    """Pictures to use if `backgrounds.path` is not set. `true` takes the public-domain and CC0
    photos that come with scikit-image. `night` takes six pictures of generated streets, which are
    treated as photos: their depth and lamps are not known."""
    generate: Annotated[Whole, Field(ge=0, le=MAX_GENERATED)] = 0
    """Number of generated night scenes to use as backgrounds, alone or mixed with the photos. They
    have their own depth and lamps. `--scenes` sets it."""
    seed: Seed = 0
    """Seed of the generated scenes. It is separate from the seed of the samples."""
    homes: Probability = 0.0
    """Fraction of the generated scenes that are small rooms at home, lit by low lamps and strings
    of lights. The others are streets, parks and larger rooms."""
    scene_weight: Annotated[float, number(0.001, 1000)] = 1.0
    """How often a generated scene is drawn, relative to a weight of 1 for all photos together."""
    mix: Annotated[dict[str, Weight], BeforeValidator(_as_subfolder_weights)] = Field(default={})
    """Subfolders of `backgrounds.path`, each with a weight for how often it is chosen, such as
    `{day: 3, night: 1}`. Other subfolders are then not used. By default every photo is equally
    likely."""
    group: Annotated[Text, AfterValidator(_check_pattern)] | None = None
    """How to group photos that must stay in the same split, such as the frames of one video.
    `folder` groups them by their top subfolder. A regular expression groups them by the text that
    it matches in their relative path, or by the part in parentheses if it has one."""
    clips: bool = False
    """Treat each group of `backgrounds.group` as a video clip. Its frames then share their random
    choices, such as the lens and the fog, so that the clip does not flicker. Only the noise
    differs."""
    lists: Lists = Lists()
    layout: Literal["plain", "auto"] = "plain"
    """How the folder is read. `plain` takes every picture in it. `auto` recognises a KITTI or
    Cityscapes tree, and then takes the left camera's frames with their depth, calibration,
    sequences and splits."""
    whole: bool = False
    """Use each whole photo as a sample, at its own size. Setting `size` in a later file or override
    switches this off."""
    fit: Literal["crop", "resize"] = "crop"
    """How a photo is fitted to the sample's size. `crop` keeps the photo's scale, and mirrors its
    borders if it is too small. `resize` first scales the photo so that it just covers the
    sample."""
    flip_x: Probability = 0.5
    """Probability of flipping the photo from left to right."""
    flip_y: Probability = 0.5
    """Probability of flipping the photo upside down."""
    noise: Annotated[float, number(0, 1)] = 0.01
    """Strength of the Gaussian noise that is added to the photo in linear light, where white is 1.
    Each sample's σ is this value times a random draw from χ²(1)."""
    gain: Annotated[tuple[Gain, Gain], Pair, Ordered] = (0.5, 1.2)
    """Exposure factor by which the photo is multiplied in linear light."""

    @property
    def are_all_scenes(self) -> bool:
        """Whether generated scenes are the only backgrounds."""
        return bool(self.generate) and not (self.path or self.builtin)
