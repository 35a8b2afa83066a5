"""A small, crowded room at home, lit only by low lamps and strings of small lights."""

import math

from flaresynth.synthesis.scenes import textures
from flaresynth.synthesis.scenes.places import fixtures, plants, room, things
from flaresynth.synthesis.scenes.textures import Vector, any_colour
from flaresynth.synthesis.scenes.world import Material, World, scaled


def build_home(world: World) -> float:
    """Fill the world, and return the mean brightness, encoded, to which a camera would expose."""
    draws = world.draws
    width, length, height = draws.uniform(3, 5.5), draws.uniform(3.8, 6), draws.uniform(2.3, 2.8)
    world.grime, world.bounce = draws.uniform(0.01, 0.06), draws.log_uniform(0.08, 0.7)
    world.pitches = -0.55, 0
    timber = world.material(
        scaled((1, 0.55, 0.27), draws.log_uniform(0.02, 0.4)), textures.wood, 2, 0.2
    )
    paint = world.material(any_colour(draws, 0.2, 0.7), textures.plaster, 2)
    colour = fixtures.lamp_colour(world, True)
    with world.at(draws.uniform(-0.3, 0.3) * width, 0, length / 2 - 0.6, draws.uniform(-0.4, 0.4)):
        for y, material in ((0, world.pick(timber, _cloth(world))), (height, paint)):
            world.panel(material, (-width / 2, y, -length / 2), (width, 0, 0), (0, 0, length))
        for quarter in range(4):
            span, reach = (length, width) if quarter % 2 else (width, length)
            with world.at(0, 0, 0, quarter * math.pi / 2), world.at(0, 0, reach / 2):
                world.panel(paint, (-span / 2, 0, 0), (span, 0, 0), (0, height, 0))
                if quarter != 2:
                    _furnish_wall(world, span, timber, colour)
        for _ in range(draws.integer(2, 7)):
            x, z = draws.uniform(-0.35, 0.35) * width, draws.uniform(-0.15, 0.35) * length
            with world.at(x, 0, z, draws.uniform(-1, 1)):
                if world.distance > 1.6:
                    _loose_thing(world, timber, colour)
    return draws.uniform(0.17, 0.36)


def _cloth(world: World) -> Material:
    """Return a fabric, which is as often nearly black as it is pale."""
    draws, painter = world.draws, world.pick(textures.rough, textures.plaster, textures.pattern)
    colour = scaled(any_colour(draws, world.pick(0.2, 1), 0.8), draws.log_uniform(0.015, 1.1))
    return world.material(colour, painter, draws.uniform(0.4, 1.5))


def _furnish_wall(world: World, span: float, timber: Material, colour: Vector) -> None:
    """Add furniture and lamps in front of a wall that lies at z = 0."""
    draws, bays = world.draws, round(span / 1.3)
    for bay in range(bays):
        with world.at(span * ((bay + 0.5) / bays - 0.5), 0, 0):
            if world.distance < 1.6:
                continue
            kind, board = draws.unit(), world.pick(timber, timber, _cloth(world))
            if kind < 0.2:
                _curtain(world)
            elif kind < 0.35:
                for x in (-0.3, 0.3):  # a wardrobe's doors
                    world.box(board, (x, 0.03, -0.2), (0.58, 2.1, 0.4))
            elif kind < 0.55:
                size = draws.uniform(0.4, 1.1), draws.uniform(0.3, 0.8), 0.05
                world.box(_cloth(world), (0, draws.uniform(1, 1.4), -0.05), size)
            if not 0.2 <= kind < 0.35 and draws.chance(0.8):
                with world.at(0, 0, -0.4):
                    room.furniture(world, board)
            if draws.chance(0.25):
                centre = draws.uniform(-0.6, 0.6), draws.uniform(0.2, 1.3), -draws.uniform(0.1, 0.5)
                world.bulb(centre, colour, draws.log_uniform(0.1, 1), 0.015)
            if draws.chance(0.15):
                ends = ((x, draws.uniform(0.3, 2), -draws.uniform(0.1, 0.7)) for x in (-0.7, 0.7))
                _small_lights(world, colour, *ends)


def _curtain(world: World) -> None:
    draws, cloth, x = world.draws, _cloth(world), -0.7
    while x < 0.7:
        radius = draws.uniform(0.03, 0.09)
        world.rod(cloth, (x, 0.1, -0.1), (x + draws.uniform(-0.04, 0.04), 2.3, -0.1), radius, 0.8)
        x += 1.3 * radius


def _loose_thing(world: World, timber: Material, colour: Vector) -> None:
    """Add a bed, a table, a chair or a plant, with what lies on it and around it."""
    draws, kind, top = world.draws, world.draws.unit(), 0.0
    width, depth = draws.uniform(0.6, 1.6), draws.uniform(0.5, 1.2)
    if kind < 0.3:
        cloth, top = _cloth(world), draws.uniform(0.35, 0.6)
        world.box(cloth, (0, 0.05, 0), (width, top - 0.1, depth))
        world.ball(cloth, (0, top - 0.08, 0), (0.6 * width, 0.12, 0.6 * depth))
    elif kind < 0.5:
        top = draws.uniform(0.4, 0.8)
        things.table(world, world.pick(timber, _cloth(world)), (width, top, depth))
    elif kind < 0.7:
        things.seat(world, world.pick(timber, _cloth(world)), 0.45)
    elif kind < 0.78:
        plants.pot_plant(world)
    with world.at(0, top, 0):
        things.clutter(world, width, depth, draws.uniform(0.15, 0.45), draws.integer(1, 8))
        for _ in range(draws.integer(0, 3)):  # cushions
            radii = draws.uniform(0.1, 0.3), draws.uniform(0.08, 0.3), draws.uniform(0.1, 0.2)
            centre = draws.uniform(-0.5, 0.5) * width, radii[1], draws.uniform(-0.5, 0.5) * depth
            world.ball(_cloth(world), centre, radii)
        if draws.chance(0.7):
            ends = (
                (side * width, draws.uniform(0.1, 0.5), draws.uniform(-0.7, 0.3) * depth)
                for side in (-0.6, 0.6)
            )
            _small_lights(world, colour, *ends)


def _small_lights(world: World, usual_colour: Vector, start: Vector, end: Vector) -> None:
    """Add a tangled string of small lamps."""
    draws = world.draws
    colour = usual_colour if draws.chance(0.7) else fixtures.lamp_colour(world, True)
    power, tangle = draws.log_uniform(0.012, 0.06), draws.uniform(0.01, 0.1)
    for point in fixtures.cable(world, start, end, 0.05, draws.integer(7, 16)):
        x, y, z = (each + draws.uniform(-tangle, tangle) for each in point)
        world.bulb((x, y, z), colour, power, 0.011)
