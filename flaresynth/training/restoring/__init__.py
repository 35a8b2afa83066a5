"""Restoring files and folders of photos with a checkpoint."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flaresynth.depth.gpu_memory import naming_full_gpu
from flaresynth.errors import InputError
from flaresynth.execution.devices import Device, choose_device
from flaresynth.paths import Location, local_path
from flaresynth.progress import Progress, counted
from flaresynth.resources import usable_cores
from flaresynth.sources.ownership.marks import FileKind
from flaresynth.training.checkpoints import load_checkpoint
from flaresynth.training.restoring.inference import check_flare_layer, restore_pixels
from flaresynth.training.restoring.inputs import find_photos
from flaresynth.training.restoring.photo import Outcome, PhotoRestorer
from flaresynth.training.restoring.record import Settings, describe_run
from flaresynth.training.restoring.result_files import ResultFolders
from flaresynth.training.restoring.threads import start_threads

__all__ = ["Restored", "restore", "restore_pixels"]


@dataclass(frozen=True)
class Restored:
    """What `restore` did. It can be passed as its folder, as in `evaluate(restore(...), ...)`."""

    out: str
    results: dict[str, str]
    """The path of the result of each input that has one."""
    unreadable: dict[str, str]
    """The reason why each other input could not be read."""
    network: str
    device: str
    made_with: dict[str, Any]
    """The checkpoint and the settings that made the results. Each result records them too."""
    reused: int
    """The number of results that an earlier run had already made in the same way."""
    lost_frames: dict[str, int]
    """For each animated or multi-page input, the number of frames that were not restored."""

    def __fspath__(self) -> str:
        return self.out


def restore(
    checkpoint: Location,
    images: Location | Iterable[Location],
    out: Location,
    *,
    flare_out: Location | None = None,
    side_by_side_out: Location | None = None,
    blend_lights: bool = False,
    working_size: int | None = None,
    strength: float = 1.0,
    jpeg: int | None = None,
    workers: int | None = None,
    device: Device = "auto",
    progress: bool = True,
) -> Restored:
    """Restore each image, and write it to `out` as an upright sRGB PNG with the image's stem.

    `checkpoint` is a path, or the name of a shipped model: "flare" or "haze". `images` are files or
    folders. A result keeps its image's transparency, 16-bit depth and EXIF data. Flare layers and
    side-by-side pictures are written if their folders are given. `strength` is the share of the
    network's change that is applied, and `jpeg` is a quality at which to write JPEG files instead.
    `workers` limits how many images are in progress at once. An unreadable image is named and
    skipped. The same call continues an interrupted run.
    """
    settings = Settings(blend_lights, working_size, strength, jpeg)
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}.")
    chosen_device, messages = choose_device(device), Progress(progress)
    given = [images] if isinstance(images, str | os.PathLike) else images
    locations: dict[FileKind, Location | None] = {
        "restored picture": out,
        "flare layer": flare_out,
        "side-by-side picture": side_by_side_out,
    }
    folders = {kind: _local(place) for kind, place in locations.items() if place is not None}
    suffix = ".jpg" if jpeg else ".png"
    names = find_photos([_local(path) for path in given], folders.values(), suffix, messages)
    network = load_checkpoint(checkpoint).network
    check_flare_layer(network, flare_out is not None)
    outputs = ResultFolders(folders, describe_run(checkpoint, network, settings))
    outputs.require_writable(names)

    outcomes: dict[Path, Outcome] = {}
    with (
        messages.bar("Restoring", len(names), "images") as bar,
        naming_full_gpu("Lower --working-size, or pass --device cpu."),
        start_threads(network.to(chosen_device), workers or usable_cores()) as (pool, predict),
    ):
        restorer = PhotoRestorer(network, predict, settings, outputs)
        in_order = pool.map(restorer.restore, names, names.values())
        for photo, outcome in zip(names, in_order, strict=True):
            outcomes[photo] = outcome
            for warning in outcome.warnings:
                messages.warn(warning)
            bar.update()
    if located := sum(outcome.keeps_gps for outcome in outcomes.values()):
        messages.say(
            f"The GPS data of {counted(located, 'photo')} is kept in the results. Strip their EXIF "
            "data before you publish them."
        )
    results, each = folders["restored picture"], outcomes.items()
    return Restored(
        out=str(results),
        results={str(photo): str(results / names[photo]) for photo, o in each if not o.problem},
        unreadable={str(photo): o.problem for photo, o in each if o.problem},
        network=network.settings.name,
        device=chosen_device,
        made_with=outputs.made_with,
        reused=sum(outcome.was_up_to_date for outcome in outcomes.values()),
        lost_frames={str(photo): o.lost_frames for photo, o in each if o.lost_frames},
    )


def _local(location: Location) -> Path:
    if "://" in os.fspath(location):
        raise InputError(f"{location}: restore reads and writes only local files, not URLs.")
    return local_path(location)
