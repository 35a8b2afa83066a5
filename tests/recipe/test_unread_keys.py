"""A key that the user writes either changes the samples or is refused."""

import json
from pathlib import Path

import pytest
from world import photo, save

import flaresynth
from flaresynth import InputError, load_recipe
from flaresynth.recipe.loading import RECIPES, recorded_recipe

PINNED = Path(__file__).parents[1] / "fixtures/pinned"

# These choose inputs, counts or storage, and the tests of those features cover them.
NOT_FOR_PIXELS = (
    *("name", "task", "splits", "holdout", "skip_unreadable", "storage", "effects", "haze.model"),
    *(f"backgrounds.{k}" for k in ("path", "licence", "builtin", "mix", "group", "lists", "whole")),
    "backgrounds.layout",
    *(
        f"flares.{k}"
        for k in ("path", "licence", "generate", "add_generated", "weights", "captured")
    ),
    *(f"depth.{k}" for k in ("model", "revision", "path", "kind", "licence", "check")),
    "depth.approximate",
)
OTHER_VALUES = {
    "backgrounds.generate": 3, "backgrounds.seed": 4, "backgrounds.scene_weight": 50,
    "seed": 5, "size": 48, "gamma": 1.3,
    "backgrounds.fit": "crop", "backgrounds.flip_x": 1, "backgrounds.flip_y": 1,
    "backgrounds.noise": 0.2, "backgrounds.gain": 0.3, "backgrounds.clips": True,
    "grade.chance": 0.4, "grade.level": 0.05, "grade.contrast": 2.5,
    "grade.uneven": 2, "grade.tint": 3, "grade.max_gain": 1, "grade.lamplight": 9,
    "grade.overexposed": 1, "grade.glow": 5, "grade.scenes": 0.1, "lights.scenes_as_photos": 1,
    "grade.rooms": 1, "flares.tint_ghosts": True, "lights.metered": True, "lights.mixed": 1,
    "flares.seed": 3, "flares.reflective": 0.6, "flares.rotation": 45, "flares.scale": 3,
    "flares.shear": 50, "flares.shift": 20, "flares.flip": 1, "flares.blur": 9,
    "flares.blur_radius": 0, "flares.veil": 0.5, "flares.clean": 1, "flares.fade": 700,
    "flares.black_percentile": 50, "flares.core_threshold": 0.3,
    "depth.steps_per_metre": 4, "depth.far_ratio": 50, "depth.max_gain": 1,
    "lights.count": 6, "lights.fov": 160, "lights.law": "halve", "lights.intensity": 5,
    "lights.peak": 90, "lights.aligned": 0.3, "lights.bare": 1, "lights.on_lamps": 0.2,
    "lights.mirror": 0.9, "lights.by_brightness": True, "lights.blue": 1,
    "composite.mode": "convex", "composite.steepness": 40,
    "haze.target": "night", "haze.near": 0.5, "haze.far": 8, "haze.fog": 0.3, "haze.patchy": 1,
    "haze.anisotropy": 0.1, "haze.lamps.count": 9, "haze.lamps.distance": 0.1,
    "haze.lamps.farthest": 1, "haze.lamps.tries": 1, "haze.lamps.radius": 0.01,
    "haze.lamps.power": 1, "haze.lamps.alike": 0.1, "haze.lamps.hue": 1, "haze.lamps.warmth": 4,
    "haze.ambient": 5, "haze.airlight": 5, "haze.level": 0.8, "haze.black": 0.1, "haze.glow": 9,
    "haze.glow_radius": 0.9, "haze.glow_forward": 0.9, "haze.bloom": 1, "haze.flare": 0.9,
    "haze.motion": 0.9, "haze.motion_length": 50, "haze.nhr_falloff": 0.1,
    "haze.nhr_transmission": 0.9, "backgrounds.homes": 1, "haze.lit.clear": 1,
    "haze.lit.thickness": 3, "haze.lit.gap": 0, "haze.lit.brightness": 9, "haze.lit.halos": 1,
    "haze.lit.unseen_lamps": 5, "haze.lit.uneven": 2, "haze.lit.blue": -1,
    "haze.lit.outdoor_gain": 5, "haze.lit.editing": 0,
    "haze.lit.exposure": 5, "haze.lit.contrast": 0.3, "haze.lit.cast": 3, "haze.lit.shading": 2,
    "camera.focal_length": 20, "camera.fov": 150, "camera.principal_point": [5, 5],
    "camera.frame": [900, 700], "camera.headroom": 50, "camera.noise": 40, "camera.jpeg": 20,
}  # fmt: skip
# These act only on inputs of a kind that the recipe cannot see, and that some cases below lack.
DEPEND_ON_FILES = (
    *("flares.black_percentile", "flares.core_threshold", "flares.reflective", "flares.fade"),
    "flares.tint_ghosts",
    "camera.principal_point",  # without a law, it only aims the ghosts
)
SMALL = "size: 64\nsplits: {train: 12, val: 0, test: 0}\nbackgrounds.fit: resize\n"
PHOTOS = f"backgrounds.path: '{PINNED / 'photos'}'\n"
MAPS = f"depth: {{path: '{PINNED / 'depth'}', kind: disparity}}\n"
LIBRARY = f"flares.path: '{PINNED / 'library'}'\n"
SCENES = "backgrounds.generate: 2\n"
CASES = {
    "flare7kpp": f"extends: flare7kpp\nflares.path: '{PINNED / 'no-lights'}'\nflares.blur: 10",
    "convex": f"extends: convex\n{MAPS}{LIBRARY}flares.blur: 10",
    "night": f"extends: night\n{LIBRARY}flares.blur: 10\nlights.metered: false",
    "night-haze": f"extends: night-haze\n{MAPS}{LIBRARY}haze: {{motion: 0.5, flare: 0.6}}",
    "driving-haze": f"extends: driving-haze\n{MAPS}",
    "nhr": f"extends: nhr\n{MAPS}",
    "scenes": f"extends: night\n{SCENES}{LIBRARY}flares.blur: 10",
    "scenes in haze": f"extends: night-haze\n{SCENES}{LIBRARY}haze: {{motion: 0.5, flare: 0.6}}",
    "foggy-night": f"extends: foggy-night\n{MAPS}haze.far: [10, 60]",
    "foggy scenes": "extends: foggy-night\nbackgrounds.generate: 6",
    "a user's task": "task: darken",
}
PLUGINS = """
class Darken(flaresynth.Task):
    name = "darken"
    def apply(self, drawn, frame):
        frame.image *= 0.5
class Halve(flaresynth.Law):
    name = "halve"
    def gains(self, distances, angles):
        return 0.5 + 0 * distances
    def uses_distances(self, most_lights):
        return False
"""


def pixel_keys():
    keys = list(RECIPES.tree.keys())
    leaves = [key for key in keys if not any(other.startswith(f"{key}.") for other in keys)]
    return [k for k in leaves if not any(f"{k}.".startswith(f"{s}.") for s in NOT_FOR_PIXELS)]


def samples(recipe):
    made = flaresynth.stream(recipe, workers=1, progress=False)
    layers = made.plan.layers
    return (b"".join(made.arrays(i)[name].tobytes() for name in layers) for i in range(len(made)))


def test_every_key_has_a_value_to_try():
    assert set(pixel_keys()) == set(OTHER_VALUES)


@pytest.mark.parametrize("case", CASES)
def test_every_key_of_every_task_changes_pixels_or_is_refused(case, tmp_path, plugin):
    plugin(PLUGINS)
    photos = "" if "backgrounds.generate" in CASES[case] else PHOTOS
    (path := tmp_path / "case.yaml").write_text(SMALL + photos + CASES[case], "utf-8")
    base = load_recipe(path)
    before, accepted = list(samples(base)), {}
    for key, value in OTHER_VALUES.items():
        try:
            accepted[key] = load_recipe(path, overrides={key: value})
        except InputError as error:
            assert f"{key} would change nothing" in str(error)
    # Training configs set `fit` for any recipe, and a scene has the samples' size already.
    allowed = [] if photos else ["backgrounds.fit"]
    idle = [
        key
        for key, recipe in accepted.items()
        if recipe != base and all(map(bytes.__eq__, before, samples(recipe)))
    ]
    assert [key for key in idle if key not in (*DEPEND_ON_FILES, *allowed)] == []
    assert len(accepted) > 5


@pytest.mark.parametrize("name", RECIPES.shipped())
def test_a_printed_recipe_loads_as_a_users_own(name, tmp_path):
    (copy := tmp_path / f"{name}.yaml").write_bytes(RECIPES.shipped()[name].read_bytes())
    assert load_recipe(copy) == load_recipe(name) == load_recipe(load_recipe(name))


def test_an_unread_key_is_named_with_its_line(tmp_path):
    (path := tmp_path / "mine.yaml").write_text("extends: night-haze\ngrade: {chance: 1}\n")
    with pytest.raises(InputError, match=r"line 2: grade\.chance .* task haze does not read it"):
        load_recipe(path)
    with pytest.raises(InputError, match=r"grade\.chance would change nothing"):
        load_recipe(flaresynth.Recipe(task="haze", grade={"chance": 1}))


def test_switching_a_part_off_may_leave_its_keys_standing(tmp_path):
    (path := tmp_path / "mine.yaml").write_text("extends: night\ngrade: {level: 0.3}\n")
    assert load_recipe(path, overrides=["grade.chance=0"]).grade.level == (0.3, 0.3)
    with pytest.raises(InputError, match=r"grade\.level would change nothing: grade\.chance is 0"):
        load_recipe("flare7kpp", overrides=["grade.level=0.3"])


def test_scenes_that_are_flared_as_photos_read_the_range_of_distances(tmp_path):
    (path := tmp_path / "mine.yaml").write_text(f"extends: night\n{SCENES}")
    wider = {"depth.far_ratio": 9}
    assert load_recipe(path, overrides=wider | {"lights.scenes_as_photos": 1}).depth.far_ratio == 9
    with pytest.raises(InputError, match=r"far_ratio would change nothing: it is for photos"):
        load_recipe(path, overrides=wider)


def test_a_manifests_unread_keys_are_never_refused():
    recorded = json.loads((PINNED / "others/nhr.json").read_bytes())["recipe"]
    recorded["camera"]["jpeg"] = [50, 60]
    assert load_recipe(recorded_recipe(recorded)).camera.jpeg == (50, 60)


@pytest.mark.parametrize("section", ["backgrounds", "flares", "depth"])
def test_a_licence_belongs_to_the_path_that_it_was_stated_for(section, tmp_path):
    (path := tmp_path / "mine.yaml").write_text(f"{section}: {{path: mine, licence: own work}}")

    def licence(recipe, **overrides):
        changes = {f"{section}.{key}": value for key, value in overrides.items()}
        return getattr(load_recipe(recipe, overrides=changes), section).licence

    assert licence(path) == licence(path, path=f"{tmp_path}/mine/") == "own work"
    assert licence(path, path="theirs") is licence(load_recipe(path), path="theirs") is None
    assert licence(path, path="theirs", licence="CC0") == "CC0"


def test_a_licence_on_the_command_line_goes_with_its_folder(tmp_path):
    (path := tmp_path / "mine.yaml").write_text("backgrounds: {path: mine, licence: own work}")
    assert load_recipe(path, backgrounds="theirs").backgrounds.licence is None
    stated = load_recipe(path, backgrounds="theirs", overrides=["backgrounds.licence=CC0"])
    assert stated.backgrounds.licence == "CC0"


def test_large_photos_are_cropped_only_by_choice(tmp_path):
    options = {"flares": PINNED / "library", "workers": 1, "progress": False, "length": 1}
    large = {"backgrounds": PINNED / "large-photos", **options}
    with pytest.raises(InputError, match=r"(?s)2,112 px.*fit=resize.*fit=crop"):
        flaresynth.stream("flare7kpp", **large)
    chosen = load_recipe("flare7kpp", overrides=["backgrounds.fit=crop"])
    assert len(flaresynth.stream(chosen, **large)) == 1
    assert len(flaresynth.stream("flare7kpp", overrides=["size=528"], **large)) == 1
    save(tmp_path / "photo.jpg", photo(0, 2000, 2000))
    assert flaresynth.stream("flare7kpp", overrides=["size=64"], backgrounds=tmp_path, **options)
