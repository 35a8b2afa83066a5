"""Measures how far a dataset's inputs are from a folder of real photos."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image

from flaresynth.dataset.recognising import is_dataset
from flaresynth.dataset.store.reader import open_dataset
from flaresynth.errors import InputError
from flaresynth.execution.devices import Device, choose_device
from flaresynth.execution.runner import in_batches
from flaresynth.paths import Location, local_path
from flaresynth.progress import Progress
from flaresynth.recipe.models import SPLITS
from flaresynth.sources.files import find_files
from flaresynth.sources.folder import Folder, open_folder
from flaresynth.sources.own_outputs import find_real_photos
from flaresynth.sources.pairs.files import ImageFile
from flaresynth.sources.pairs.layouts import find_split, holds_pairs
from flaresynth.sources.pairs.pair_set import find_splits
from flaresynth.training.evaluation.realism.fid import (
    Floats,
    Pixels,
    extract_features,
    frechet_distance,
    load_inception,
)

SAMPLES, MAX_SAMPLES = 500, 10_000
_BATCH_SIZE, _LARGEST_SIDE = 8, 2048

_Loaders = list[Callable[[], Pixels]]


@dataclass(frozen=True)
class Realism:
    fid: float
    """The distance between the dataset and the real photos. Lower is closer."""
    dataset_count: int
    """The number of pictures that were taken from the dataset."""
    real_count: int


def realism(
    dataset: Location,
    real: Location,
    *,
    split: str = "train",
    samples: int = SAMPLES,
    fid_weights: Location | None = None,
    device: Device = "auto",
    progress: bool = True,
) -> Realism:
    """Compute the FID between two sets, from up to `samples` pictures of each.

    A set is a dataset, or a folder of pairs or of images. `fid_weights` is a local copy of
    Inception's weights, which are otherwise downloaded.
    """
    if not 2 <= samples <= MAX_SAMPLES:
        raise InputError(f"samples must be from 2 to {MAX_SAMPLES:,}, not {samples}.")
    find_real = partial(find_real_photos, progress=Progress(progress))
    sets = [
        _picture_loaders(dataset, split, samples, find_files),
        _picture_loaders(real, split, samples, find_real),
    ]
    torch_device = choose_device(device)
    inception = load_inception(local_path(fid_weights) if fid_weights else None).to(torch_device)
    extract = partial(extract_features, inception, device=torch_device)
    ours, theirs = (_features(loaders, extract, Progress(progress)) for loaders in sets)
    return Realism(frechet_distance(ours, theirs), len(ours), len(theirs))


def _picture_loaders(
    location: Location, split: str, most: int, find_images: Callable[[Folder, str], Iterable[str]]
) -> _Loaders:
    """Return a function per picture that reads it. `find_images` lists a plain folder."""
    folder = open_folder(location)
    loaders: _Loaders
    if is_dataset(location):
        data = open_dataset(location, split)
        # The first samples are a random draw already, and repeat the fewest photos.
        loaders = [
            partial(lambda i: data.arrays(i)["input"], i) for i in range(min(len(data), most))
        ]
    else:
        if place := location if holds_pairs(location) else find_split(location, split):
            listed = find_splits(place)
            pairs = listed.get(split) or listed.get("all")
            if pairs is None:
                raise _no_such_split(folder, split, next(iter(listed)))
            files = [pair.input for pair in pairs.pairs]
        elif others := [name for name in SPLITS if find_split(location, name)]:
            raise _no_such_split(folder, split, others[0])
        else:
            files = [ImageFile(folder, path) for path in sorted(find_images(folder, "images"))]
        count = min(len(files), most)
        loaders = [partial(_read, files[n * len(files) // count]) for n in range(count)]
    if len(loaders) < 2:
        raise InputError(f"{folder} has too few pictures: a distance needs at least two.")
    return loaders


def _no_such_split(folder: Folder, split: str, present: str) -> InputError:
    return InputError(f"{folder} has no '{split}' split. Pass --split {present}.")


def _read(file: ImageFile) -> Pixels:
    file.size()  # This refuses a file that is cut off.
    picture = Image.fromarray(file.read())
    picture.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    return np.asarray(picture)


def _features(
    loaders: _Loaders, extract: Callable[[list[Pixels]], Floats], progress: Progress
) -> Floats:
    rows = []
    with progress.bar("Measuring", len(loaders), "pictures") as bar:
        for batch in in_batches(loaders, _BATCH_SIZE):
            rows.append(extract([load() for load in batch]))
            bar.update(len(batch))
    return np.concatenate(rows)
