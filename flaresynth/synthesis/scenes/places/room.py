"""Indoor places: a living room, an office, a hall or a corridor."""

import math

from flaresynth.synthesis.scenes import textures
from flaresynth.synthesis.scenes.places import fixtures, plants, things
from flaresynth.synthesis.scenes.textures import any_colour
from flaresynth.synthesis.scenes.world import Material, World, grey, scaled


def build_room(world: World) -> float:
    """Fill the world, and return the mean brightness, encoded, to which a camera would expose."""
    draws = world.draws
    is_corridor, is_dim = draws.chance(0.2), draws.chance(0.3)
    width = draws.uniform(2.2, 3.5) if is_corridor else draws.log_uniform(4, 10)
    length = draws.uniform(12, 28) if is_corridor else draws.log_uniform(5.5, 13)
    height = draws.uniform(2.5, 3 + width / 7)
    world.grime = draws.uniform(0.01, 0.07)
    world.bounce = draws.uniform(0.06, 0.2) if is_dim else draws.uniform(0.2, 0.55)
    world.ambient = grey(0.005)
    timber = world.material(
        scaled((1, 0.55, 0.27), draws.uniform(0.08, 0.5)), textures.wood, 2, 0.2
    )
    with world.at(draws.uniform(-0.3, 0.3) * width, 0, length / 2 - 1):
        _floor_and_ceiling(world, width, length, height, timber)
        paint = _wall_material(world)
        for quarter in range(4):
            span, reach = (length, width) if quarter % 2 else (width, length)
            with world.at(0, 0, 0, quarter * math.pi / 2), world.at(0, 0, reach / 2):
                wall = paint if draws.chance(0.75) else _wall_material(world)
                _wall(world, span, height, wall, timber, quarter != 2 and not is_corridor)
        _ceiling_lamps(world, width, length, height, is_dim)
        for _ in range(0 if is_corridor else round(width * length * draws.uniform(0.03, 0.14))):
            x, z = draws.uniform(-0.35, 0.35) * width, draws.uniform(-0.25, 0.4) * length
            with world.at(x, 0, z, world.pick(0, math.pi / 2, draws.uniform(0, 6))):
                if world.distance > 2:
                    _island(world, height, paint, timber)
        for _ in range(draws.integer(1, 4) if draws.chance(0.7 if is_dim else 0.1) else 0):
            ends = [
                (
                    side * width / 2,
                    height - draws.uniform(0.05, 0.7),
                    draws.uniform(0, 0.48) * length,
                )
                for side in (-1, 1)
            ]
            fixtures.string_lights(world, *ends)
    return draws.uniform(0.17, 0.34) if is_dim else draws.uniform(0.34, 0.56)


def _wall_material(world: World) -> Material:
    painter = world.pick(
        *[textures.plaster] * 5, textures.bricks, textures.tiles, textures.marble, textures.pattern
    )
    gloss = 0.3 if painter in (textures.tiles, textures.marble) else 0.02
    colour = any_colour(world.draws, world.pick(0.12, 0.25, 0.6), 0.7)
    return world.material(colour, painter, world.draws.uniform(1.2, 2.4), gloss)


def _floor_and_ceiling(
    world: World, width: float, length: float, height: float, timber: Material
) -> None:
    draws = world.draws
    stone = world.pick(textures.tiles, textures.marble)
    floor = world.pick(
        timber,
        world.material(any_colour(draws, 0.25, 0.5), stone, 2.4, draws.uniform(0.3, 1)),
        world.material(any_colour(draws, 0.25, 0.5), stone, 2.4, draws.uniform(0.3, 1)),
        world.material(any_colour(draws, 0.4), textures.rough, 1),
    )
    painter = world.pick(*[textures.plaster] * 4, textures.tiles, textures.tiles, textures.slats)
    ceiling = world.material(any_colour(draws, 0.12, 0.75), painter, 3)
    for y, material in ((0, floor), (height, ceiling)):
        world.panel(material, (-width / 2, y, -length / 2), (width, 0, 0), (0, 0, length))
    if draws.chance(0.4):
        beam, count = world.pick(timber, ceiling), int(length / draws.uniform(1.2, 3.5))
        for number in range(count):
            world.box(
                beam, (0, height - 0.18, length * (number / count - 0.5)), (width, 0.18, 0.16)
            )
    for _ in range(world.pick(0, 0, 1, 3)):
        x, pipe = draws.uniform(-0.45, 0.45) * width, world.material(any_colour(draws), gloss=0.4)
        ends = [(x, height - 0.25, side * length / 2) for side in (-1, 1)]
        world.rod(pipe, ends[0], ends[1], draws.log_uniform(0.015, 0.1))
    for _ in range(draws.integer(0, 4)):
        base = draws.uniform(-0.4, 0.4) * width, height - 0.03, draws.uniform(-0.4, 0.4) * length
        world.box(world.material(grey(0.35), textures.slats, 0.6), base, (0.45, 0.03, 0.3))


def _ceiling_lamps(world: World, width: float, length: float, height: float, is_dim: bool) -> None:
    draws, colour = world.draws, fixtures.lamp_colour(world, True)
    style = world.pick("tube", "panel", "pendant", "bulb", "spot", "spot")
    gap = draws.uniform(4, 7) if is_dim else draws.uniform(2.2, 4.5)
    columns, rows = max(1, round(width / gap)), max(1, round(length / gap))
    power, turn = draws.uniform(0.6, 2) * (1 if is_dim else 2), world.pick(0, math.pi / 2)
    for column in range(columns):
        for row in range(rows):
            x, z = width * ((column + 0.5) / columns - 0.5), length * ((row + 0.6) / rows - 0.5)
            with world.at(x, height, z, turn):
                fixtures.ceiling_lamp(world, style, colour, power)


def _wall(
    world: World, span: float, height: float, wall: Material, timber: Material, has_room: bool
) -> None:
    """Add a wall at z = 0 with what hangs on it and, if it `has_room`, furniture before it."""
    draws, trim = world.draws, world.pick(timber, world.material(grey(0.7), gloss=0.2))
    world.panel(wall, (-span / 2, 0, 0), (span, 0, 0), (0, height, 0))
    world.box(trim, (0, 0, 0), (span, world.pick(0.1, 0.1, 0.1, 0.95), 0.04))
    world.box(trim, (0, height - 0.07, 0), (span, 0.07, 0.1))
    bays = max(1, int(span / draws.uniform(1.4, 2.1)))
    for bay in range(bays):
        with world.at(span * ((bay + 0.5) / bays - 0.5), 0, 0):
            kind = draws.unit()
            if kind < 0.2:
                _door(world, trim, world.pick(timber, trim, things.any_material(world)))
                continue
            if kind < 0.38:
                _window(world, trim)
            elif kind < 0.72:
                _pictures(world, trim)
            elif kind < 0.82:
                colour = fixtures.lamp_colour(world, True)
                fixtures.wall_lamp(world, 0, 2.05, colour, draws.uniform(0.15, 0.7))
            elif kind < 0.9:
                world.box(wall, (0, 0, 0), (0.45, height, 0.5))
            with world.at(0, 0, -0.3):
                if world.distance > 1.5 and draws.chance(0.85 if has_room else 0.1):
                    furniture(world, world.pick(timber, trim))


def _frame(world: World, trim: Material, bottom: float, width: float, height: float) -> None:
    for side in (-1, 1):
        world.box(trim, (side * width / 2, bottom, 0), (0.06, height, 0.12))
        world.box(trim, (0, bottom + height * (side > 0) - 0.03, 0), (width + 0.06, 0.06, 0.13))


def _door(world: World, trim: Material, leaf: Material) -> None:
    _frame(world, trim, 0, 0.92, 2.05)
    world.box(leaf, (0, 0, 0), (0.9, 2.05, 0.06))
    for y in (0.2, 1.1):
        world.box(leaf, (0, y, 0), (0.6, 0.75, 0.09))
    world.rod(world.material(grey(0.4), gloss=1), (0.25, 1, -0.08), (0.38, 1, -0.08), 0.012)


def _window(world: World, trim: Material) -> None:
    draws = world.draws
    _frame(world, trim, 0.9, 1.2, 1.35)
    outside = world.material((0.6, 0.75, 1), textures.window, 0, 0.8, draws.log_uniform(0.005, 0.5))
    world.panel(outside, (-0.6, 0.9, -0.025), (1.2, 0, 0), (0, 1.35, 0))
    if draws.chance(0.6):
        cloth = world.material(any_colour(draws, 0.6), world.pick(None, textures.pattern), 0.8)
        for fold in range(draws.integer(3, 6)):
            for x in (0.72 - 0.07 * fold, 0.07 * fold - 0.72):
                world.rod(cloth, (x, 0.4, -0.12), (x, 2.4, -0.12), 0.048, 0.8)


def _pictures(world: World, trim: Material) -> None:
    draws, count = world.draws, world.pick(1, 1, 2, 4)
    for number in range(count):
        wide, tall = (draws.uniform(0.5, 1.1) / count**0.7 for _ in range(2))
        x, y = 1.4 * ((number + 0.5) / count - 0.5), draws.uniform(1.15, 1.6)
        painter = world.pick(textures.picture, textures.picture, textures.sign)
        art = world.material(grey(0.9), painter, 0, 0.1, world.pick(0, 0, 0, 0, 0, 0.6), 3)
        world.box(trim, (x, y - 0.03, 0), (wide + 0.06, tall + 0.06, 0.05))
        world.panel(art, (x - wide / 2, y, -0.03), (wide, 0, 0), (0, tall, 0))


def furniture(world: World, board: Material) -> None:
    draws, kind = world.draws, world.draws.unit()
    if kind < 0.3:
        _shelves(world, board)
    elif kind < 0.55:
        tall = draws.uniform(0.6, 1)
        world.box(board, (0, 0.06, 0), (1.3, tall - 0.06, 0.5))
        for x in (-0.42, 0, 0.42):
            world.box(board, (x, 0.1, -0.25), (0.39, tall - 0.15, 0.04))
            world.box(
                world.material(grey(0.05), gloss=1), (x, tall - 0.2, -0.28), (0.12, 0.02, 0.03)
            )
        with world.at(0, tall, 0):
            things.clutter(world, 1.2, 0.3, 0.25, draws.integer(2, 9))
            if draws.chance(0.25):
                fixtures.standing_lamp(world, 0.4, fixtures.lamp_colour(world, True))
    elif kind < 0.7:
        _sofa(world)
    elif kind < 0.82:
        plants.pot_plant(world)
    elif kind < 0.9:
        fixtures.standing_lamp(world, 1.55, fixtures.lamp_colour(world, True))
    else:
        things.clutter(world, 1.2, 0.3, 0.55, 5)


def _shelves(world: World, board: Material) -> None:
    draws, levels = world.draws, world.draws.integer(3, 6)
    for x in (-0.6, 0.6):
        world.box(board, (x, 0, 0.1), (0.03, levels * 0.36, 0.34))
    for level in range(levels + 1):
        world.box(board, (0, level * 0.36, 0.1), (1.23, 0.03, 0.34))
        with world.at(0, level * 0.36 + 0.03, 0.08):
            if level == levels or draws.chance(0.5):
                things.clutter(world, 1.05, 0.1, 0.2, draws.integer(1, 7))
                continue
            for book in range(draws.integer(8, 24)):
                size = 0.04, draws.uniform(0.18, 0.3), 0.2
                world.box(world.material(any_colour(draws)), (0.045 * book - 0.55, 0, 0), size)


def _sofa(world: World) -> None:
    cloth = world.material(any_colour(world.draws, 0.6), textures.rough, 0.5)
    world.box(cloth, (0, 0.06, -0.15), (1.6, 0.3, 0.8))
    world.box(cloth, (0, 0.3, 0.17), (1.6, 0.5, 0.2), 0.92)
    for side in (-1, 1):
        world.ball(cloth, (0.36 * side, 0.38, -0.2), (0.42, 0.11, 0.4))
        world.ball(cloth, (0.36 * side, 0.66, 0.06), (0.4, 0.26, 0.14))
        world.ball(cloth, (0.8 * side, 0.42, -0.15), (0.13, 0.24, 0.45))
    world.ball(things.any_material(world)._replace(tile=0.5), (0.45, 0.6, -0.1), (0.2, 0.18, 0.08))


def _island(world: World, height: float, paint: Material, timber: Material) -> None:
    """Add something that stands free: a table with chairs, a pillar, stairs or a person."""
    draws, kind = world.draws, world.draws.unit()
    if kind < 0.6:
        size = draws.uniform(0.9, 1.8), 0.75, draws.uniform(0.7, 1)
        things.table(world, world.pick(timber, world.material(grey(0.7), gloss=0.3)), size)
        with world.at(0, 0.75, 0):
            things.clutter(world, size[0] - 0.2, size[2] - 0.2, 0.2, draws.integer(2, 10))
        chair = world.pick(timber, world.material(any_colour(draws), gloss=0.3))
        for turn in (0, math.pi):
            with world.at(0, 0, 0, turn + draws.uniform(-0.4, 0.4)), world.at(0, 0, 0.7):
                things.seat(world, chair, 0.44)
    elif kind < 0.72:
        world.rod(paint, (0, 0, 0), (0, height, 0), draws.uniform(0.12, 0.3))
    elif kind < 0.8 and world.distance > 4:
        things.stairs(world, paint, 1.1, int(height / 0.17))
    elif kind < 0.88:
        things.person(world)
    else:
        plants.pot_plant(world)
