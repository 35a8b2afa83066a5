"""Generates a scene from a seed and a number: builds its world, aims a camera and exposes."""

from dataclasses import dataclass

import cv2
import numpy as np

from flaresynth.optics.arrays import Floats32, Pixels
from flaresynth.optics.pinhole import Pinhole
from flaresynth.synthesis.randomness import Draws
from flaresynth.synthesis.scenes.places.home import build_home
from flaresynth.synthesis.scenes.places.room import build_room
from flaresynth.synthesis.scenes.places.street import build_street
from flaresynth.synthesis.scenes.rendering.camera import choose_camera
from flaresynth.synthesis.scenes.rendering.mesh import build_mesh
from flaresynth.synthesis.scenes.rendering.view import Rendering, SceneLamp, render
from flaresynth.synthesis.scenes.world import World

SCENE_GENERATOR_VERSION = 1
"""Raise it with any change to a scene's pixels, depth or lamps."""

_ROOM_SHARE = 0.35
_GAMMA = 2.2


@dataclass(frozen=True)
class GeneratedScene:
    light: Floats32
    """Height × width × 3 in linear light, with no upper limit. White is about 1."""
    picture: Pixels
    """That light as a camera would store it."""
    depth: Floats32
    """In metres along the optical axis. The sky is 1,000 m away."""
    lamps: list[SceneLamp]
    """The visible lamps. The one that sends the most light to the camera comes first."""


def generate_scene(seed: int, number: int, lens: Pinhole, is_home: bool = False) -> GeneratedScene:
    """Return a scene in which at least one lamp is visible."""
    attempt = 0
    while True:
        world = World(Draws("scene", seed, number, attempt, "world"))
        build = build_room if world.draws.chance(_ROOM_SHARE) else build_street
        level = (build_home if is_home else build)(world)
        mesh, draws = build_mesh(world), Draws("scene", seed, number, attempt, "camera")
        camera = choose_camera(world, mesh, lens, draws)
        if camera and (rendering := render(world, mesh, camera)).lamps:
            return _exposed(rendering, level, draws)
        attempt += 1


def _exposed(rendering: Rendering, level: float, draws: Draws) -> GeneratedScene:
    """Balance the colours in part, and expose for a mean encoded brightness of `level`."""
    step = max(1, len(rendering.light) // 48)
    coarse = rendering.light[::step, ::step].reshape(-1, 3).astype(np.float64) + 1e-6
    cast = np.minimum(coarse, np.quantile(coarse, 0.95)).mean(axis=0)
    balance = (cast.mean() / cast) ** draws.uniform(0, 0.4)
    gain = 1.0
    for _ in range(4):
        shown = np.minimum(coarse * balance * gain, 1) ** (1 / _GAMMA)
        gain = min(gain * (level / shown.mean()) ** _GAMMA, 8)
    light = rendering.light * (gain * balance).astype(np.float32)
    lamps = []
    for lamp in rendering.lamps:
        red, green, blue = (balance * lamp.colour).tolist()
        most = max(red, green, blue)
        colour = red / most, green / most, blue / most
        lamps.append(lamp._replace(power=float(lamp.power * gain * most), colour=colour))
    return GeneratedScene(light, _developed(light, draws), rendering.depth, lamps)


def _developed(light: Floats32, draws: Draws) -> Pixels:
    """Apply a tone curve with a toe and a shoulder, and the slight softness of a lens."""
    steps, toe = 4096, draws.uniform(0, 0.012)
    linear = 4 * np.linspace(0, 1, steps) ** 2
    curve = np.tanh(1.1 * linear**2 / (linear + toe + 1e-9)) ** (1 / _GAMMA)
    indices = (np.sqrt(light.clip(0, 4)) * np.float32((steps - 1) / 2)).astype(np.uint16)
    shown = (255 * curve).astype(np.float32).take(indices)
    soft = cv2.GaussianBlur(shown, (5, 5), draws.uniform(0.45, 0.75))
    return np.asarray(soft + np.float32(0.5), np.uint8)
