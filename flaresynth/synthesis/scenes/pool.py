"""A recipe's pool of scenes: its entries in the inventory, and each scene's parts in the cache."""

import json
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from flaresynth.depth.maps import DepthMap
from flaresynth.optics.arrays import Pixels
from flaresynth.optics.pinhole import Pinhole
from flaresynth.recipe.models import Recipe
from flaresynth.sources.cache import Cache
from flaresynth.sources.hashing import hash_of
from flaresynth.sources.inventory import Photo
from flaresynth.synthesis.framing import Framing, Size
from flaresynth.synthesis.lens import draw_lens, lens_draws
from flaresynth.synthesis.randomness import Draws
from flaresynth.synthesis.scenes.generator import SCENE_GENERATOR_VERSION, generate_scene
from flaresynth.synthesis.scenes.rendering.view import SceneLamp

BYTES_PER_PIXEL = 6
"""About what a scene's picture and compressed depth take in the cache."""

_Part = Literal["picture", "depth", "lamps"]


def list_scenes(recipe: Recipe, size: Size) -> list[Photo]:
    """Return the pool's entries. Their hashes name a scene's world, whatever lens looks at it."""
    return [
        Photo(
            path=f"generated/scene_{number:06d}",
            sha256=hash_of(
                "home" if _is_home(recipe, number) else "scene",
                SCENE_GENERATOR_VERSION,
                recipe.backgrounds.seed,
                number,
            ),
            width=size[0],
            height=size[1],
            generated=number,
        )
        for number in range(recipe.backgrounds.generate)
    ]


def _is_home(recipe: Recipe, number: int) -> bool:
    return Draws("home", recipe.backgrounds.seed, number).chance(recipe.backgrounds.homes)


@dataclass(frozen=True)
class CachedScene:
    """Reads a scene from the cache. If a part is missing or damaged, the scene is made again.

    The parts are separate entries, since most samples never read the depth.
    """

    cache: Cache
    seed: int
    number: int
    lens: Pinhole
    is_home: bool

    @classmethod
    def of(cls, entry: Photo, recipe: Recipe, cache: Cache) -> "CachedScene":
        assert entry.generated is not None
        size = entry.width, entry.height
        whole = Framing(size, size, (0, 0), size, (False, False))
        lens = draw_lens(lens_draws(entry.generated, recipe), whole, recipe)
        is_home = _is_home(recipe, entry.generated)
        return cls(cache, recipe.backgrounds.seed, entry.generated, lens, is_home)

    def picture(self) -> Pixels:
        return np.frombuffer(self._read("picture"), np.uint8).reshape(*self.lens.size[::-1], 3)

    def depth(self) -> DepthMap:
        return DepthMap.unpack(self._read("depth"), "distance")

    def lamps(self) -> list[SceneLamp]:
        rows = json.loads(bytes(self._read("lamps")))
        return [SceneLamp._make([*row[:-1], tuple(row[-1])]) for row in rows]

    def cache_keys(self) -> set[str]:
        return set(map(self._key, get_args(_Part)))

    def store(self) -> dict[_Part, bytes]:
        """Generate the scene, put its parts into the cache, and return them."""
        scene = generate_scene(self.seed, self.number, self.lens, self.is_home)
        parts: dict[_Part, bytes] = {
            "picture": scene.picture.tobytes(),
            "depth": DepthMap(scene.depth, "distance").pack(),
            "lamps": json.dumps(scene.lamps).encode(),
        }
        for part, data in parts.items():
            self.cache.put("scenes", self._key(part), data)
        return parts

    def _key(self, part: _Part) -> str:
        name = f"{part} of a home" if self.is_home else part
        return hash_of(
            name, SCENE_GENERATOR_VERSION, self.seed, self.number, [*vars(self.lens).values()]
        )

    def _read(self, part: _Part) -> memoryview:
        return self.cache.get("scenes", self._key(part)) or memoryview(self.store()[part])


def framed_lamps(lamps: list[SceneLamp], framing: Framing) -> list[SceneLamp]:
    """Return a scene's lamps where a sample shows them. A sample only ever flips its scene."""
    (width, height), (flip_x, flip_y) = framing.size, framing.flips
    return [
        lamp._replace(
            x=width - 1 - lamp.x if flip_x else lamp.x, y=height - 1 - lamp.y if flip_y else lamp.y
        )
        for lamp in lamps
    ]
