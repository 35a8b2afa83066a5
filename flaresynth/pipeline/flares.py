"""Writing generated or captured flares as a library of PNG files, laid out like Flare7K++."""

import functools
import json
from collections.abc import Mapping, Sequence

import cv2

from flaresynth.errors import InputError
from flaresynth.execution.disk_space import Demand, require_space
from flaresynth.execution.machines import open_runner
from flaresynth.execution.runner import Runner, Task, in_batches
from flaresynth.optics.arrays import Pixels
from flaresynth.paths import Location
from flaresynth.pipeline.plan import plan_job
from flaresynth.progress import counted
from flaresynth.recipe.loading import load_recipe
from flaresynth.sources.folder import Folder, open_folder
from flaresynth.sources.inventory import Flare
from flaresynth.sources.ownership.files import Occupant, OutputFile
from flaresynth.sources.ownership.folders import (
    LIBRARY_MARKER,
    claim_folder,
    differences,
    require_same_work,
)
from flaresynth.sources.ownership.marks import Mark
from flaresynth.synthesis.assets import CachedAssets, clean_flare
from flaresynth.synthesis.flares.generating.generator import GENERATOR_VERSION, generate_flare
from flaresynth.synthesis.flares.generating.ghosts import generate_ghosts, ghost_count

_BYTES_PER_FLARE = 700_000
_FLARES_PER_TASK = 8
_TITLES = {"captured": "hash of the lamp photos", "generator_version": "flare generator version"}
_STAGING = ".partial"
_GENERATED_MARKER = f"Flare7K/{LIBRARY_MARKER}"
_FLARES = "Flare7K/Scattering_Flare/Compound_Flare"
_LIGHTS = "Flare7K/Scattering_Flare/Light_Source"
_GHOSTS = "Flare7K/Reflective_Flare"


def write_generated_library(
    out: Location, count: int, seed: int = 0, workers: int | None = None
) -> Folder:
    """Write the flares that `flares.generate` gives for this count and seed, at 1440 px.

    The same call finishes or extends a library. It keeps every file that is already there.
    """
    folder = open_folder(out, _STAGING)
    claim_folder(folder, "flare library")
    if _generated_file(folder, _FLARES, count).occupant() is Occupant.OURS:
        raise InputError(
            f"{folder} already holds more than {counted(count, 'flare')}, and a library never "
            "shrinks. Raise --count, or choose another --out."
        )
    description = {"generator_version": GENERATOR_VERSION, "seed": seed}
    new_flares = max(0, count - len(folder.names(_FLARES)))
    _begin(folder, _GENERATED_MARKER, description, new_flares)
    tasks = [
        Task(f"flare {numbers[0]}", functools.partial(write, folder, seed, numbers), len(numbers))
        for write, total in ((_write_flares, count), (_write_ghosts, ghost_count(count)))
        for numbers in in_batches(range(total), _FLARES_PER_TASK)
    ]
    with open_runner(workers, "cpu", None, progress=True) as runner:
        _finish(folder, runner.run("Generating", "flares", tasks), runner)
    return folder


def write_captured_library(
    photos: Location, out: Location, workers: int | None = None
) -> tuple[Folder, int]:
    """Write photos of a lamp as the recipe my-camera cleans them. Return the folder and the count.

    Running it again keeps every file that the user has edited.
    """
    folder = open_folder(out, _STAGING)
    if folder.lies_within(open_folder(photos)):
        raise InputError(f"--out {out} lies among the photos. Choose a folder outside {photos}.")
    claim_folder(folder, "flare library")  # before the photos are read, which takes a while
    recipe = load_recipe("my-camera", flares=photos, overrides={"backgrounds.builtin": True})
    with open_runner(workers, "cpu", None, progress=True) as runner:
        job = plan_job(recipe, runner)
        flares = job.plan.inputs.flares
        _begin(folder, LIBRARY_MARKER, {"captured": job.plan.inputs.content_hash()}, len(flares))
        write = functools.partial(_write_captured, folder, job.assets)
        tasks = [Task(f"the flare {each.path}", functools.partial(write, each)) for each in flares]
        _finish(folder, runner.run("Cleaning", "flares", tasks), runner)
    return folder, len(flares)


def _begin(folder: Folder, marker: str, description: Mapping[str, object], new_flares: int) -> None:
    """Claim a folder that is empty or holds a library with this description."""
    if claim_folder(folder, "flare library"):
        found = next(filter(folder.has_file, (marker, _GENERATED_MARKER, LIBRARY_MARKER)))
        try:
            earlier = json.loads(folder.read(found))
        except ValueError:
            earlier = {}
        there, now = (
            {_TITLES.get(k, k): v for k, v in each.items()} for each in (earlier, description)
        )
        require_same_work(folder, "flare library", differences(there, now))
    size = new_flares * _BYTES_PER_FLARE
    require_space([Demand("the library", folder, size, "choose another --out")])
    folder.write(marker, json.dumps(description).encode())


def _finish(folder: Folder, kept_per_task: Sequence[list[str]], runner: Runner) -> None:
    folder.remove(folder.staging)
    if kept := [path for paths in kept_per_task for path in paths]:
        runner.progress.say(
            f"Keeping {counted(len(kept), 'file')} that may hold your edits, such as {kept[0]}. "
            "Delete a file to have it written again."
        )


def _png(image: Pixels) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()


def _generated_file(folder: Folder, subfolder: str, number: int) -> OutputFile:
    return OutputFile(folder, f"{subfolder}/{number:06d}.png", Mark("generated flare"))


def _write_flares(folder: Folder, seed: int, numbers: Sequence[int]) -> list[str]:
    """Write the missing flares and lights, and return the paths that hold a user's files."""
    kept = []
    for number in numbers:
        # The light comes first, so that a stopped run leaves no flare without its light.
        files = [_generated_file(folder, part, number) for part in (_LIGHTS, _FLARES)]
        found = [file.occupant() for file in files]
        kept += [f.path for f, there in zip(files, found, strict=True) if not there.is_replaceable]
        # Our light would not fit someone else's flare.
        if Occupant.NOTHING in found and found[1] is not Occupant.FOREIGN:
            flare, light = generate_flare(seed, number)
            for file, there, image in zip(files, found, (light, flare), strict=True):
                if there is Occupant.NOTHING:
                    file.write(_png(image))
    return kept


def _write_ghosts(folder: Folder, seed: int, numbers: Sequence[int]) -> list[str]:
    kept = []
    for number in numbers:
        file = _generated_file(folder, _GHOSTS, number)
        if (there := file.occupant()) is Occupant.NOTHING:
            file.write(_png(generate_ghosts(seed, number)))
        elif not there.is_replaceable:
            kept.append(file.path)
    return kept


def _write_captured(folder: Folder, assets: CachedAssets, flare: Flare) -> list[str]:
    cleaned, light = clean_flare(*assets.flare_images(flare), assets.recipe.flares)
    kept = []
    for subfolder, image in (("Light_Source", light), ("Compound_Flare", cleaned)):
        # The photo's suffix stays in the name, since phones save IMG_1.HEIC beside IMG_1.JPG.
        file = OutputFile(folder, f"{subfolder}/{flare.path}.png", Mark("captured flare"))
        if file.occupant().is_replaceable:
            file.write(_png(image))
        else:
            kept.append(file.path)
    return kept
