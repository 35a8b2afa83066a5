"""The files that the jobs read, made on first use and then kept."""

import functools
import shutil
from typing import NamedTuple

from benchmarks.invoking import command, program
from benchmarks.measuring import CommandFailedError
from benchmarks.photos import Photos, write_photos

SAMPLES_PER_FLARE = 4


class Scale(NamedTuple):
    flares: int
    samples: int
    """The number of 512 px samples in the shorter jobs."""
    peer_samples: int
    pairs: int
    small_photos: int
    depth_rounds: int
    repeats: int


SCALES = {
    "default": Scale(600, 300, 24, 100, 24_000, 3, 5),
    "smoke": Scale(2, 8, 3, 4, 80, 2, 1),
}


class Inputs:
    def __init__(self, bench, backgrounds):
        self._bench, self._backgrounds, scale = bench, backgrounds, bench.scale
        self.standard = Photos(SAMPLES_PER_FLARE * scale.flares)
        self.small = Photos(scale.small_photos, (320, 256), 96)
        self.large = Photos(max(2, scale.samples // 10), (4000, 3000))
        self.by_side = {
            side: Photos(max(2, scale.samples * 512 // side // fewer), (side * 5 // 4, side))
            for side, fewer in ((256, 1), (1024, 2), (2048, 3))
        }
        self.frames = [
            Photos(max(2, scale.samples // fewer), size, kind="distance")
            for size, fewer in (((1920, 1080), 6), ((3840, 2160), 50))
        ]

    def make_all(self):
        for photos in (self.large, *self.frames, *self.by_side.values()):
            self.photos(photos)
        self.full_dataset, self.small_photos_dataset, self.pngs, self.pairs, self.checkpoint  # noqa: B018

    def _folder_made_once(self, name, write):
        """Return a folder that `write` fills on first use. It is renamed when it is complete."""
        folder = self._bench.work / name
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            partial.mkdir(parents=True, exist_ok=True)
            write(partial)
            partial.rename(folder)
        return folder

    @property
    def flares(self):
        count = self._bench.scale.flares
        return self._folder_made_once(
            "flares", lambda out: self._bench.run(command("flares", count=count, out=out))
        )

    def copied_flares(self, times):
        """Copy the flare library. Trailing bytes make the copies count as different files."""
        library, out = self.flares, self._bench.scratch("flares")
        for path in library.rglob("*.png"):
            folder = out / path.parent.relative_to(library)
            folder.mkdir(parents=True, exist_ok=True)
            for copy in range(times):
                (folder / f"{copy}{path.name}").write_bytes(path.read_bytes() + bytes(copy))
        return out

    def photos(self, photos):
        """Return a folder that holds `photos` and `depth`."""
        name = "-".join(map(str, ("photos", photos.count, *(photos.size or ()))))
        return self._folder_made_once(
            name, functools.partial(write_photos, self._backgrounds, photos)
        )

    def recipe(self, name="flare7k-star", photos=None, samples=None, **overrides):
        """Return the arguments of a build that makes one sample per photo."""
        photos = photos or self.standard
        folder = self.photos(photos)
        return {
            "recipe": name,
            "backgrounds": folder / "photos",
            "flares": self.flares,
            "samples": samples or photos.count,
            "overrides": {"depth.path": folder / "depth", "depth.kind": photos.kind, **overrides},
        }

    def _stored(self, name, recipe):
        """Finish a build and return its arguments. Another version's dataset is replaced."""
        folder = self._bench.work / name
        build = {**recipe, "out": folder / "dataset.zarr"}
        try:
            self._bench.run(command("build", **build))
        except CommandFailedError:
            shutil.rmtree(folder, ignore_errors=True)
            self._bench.run(command("build", **build))
        return build

    @functools.cached_property
    def full_dataset(self):
        return self._stored("full", self.recipe())

    @functools.cached_property
    def short_dataset(self):
        return self._stored("short", self.recipe(samples=self._bench.scale.samples))

    @functools.cached_property
    def small_photos_dataset(self):
        return self._stored("small-photos", self.recipe(photos=self.small, size=32))

    def _pngs_of(self, dataset):
        def write(out):
            self._bench.run(program("making.pngs", dataset=dataset, out=out))

        return self._folder_made_once(dataset.with_name("png"), write)

    @property
    def pngs(self):
        """The short dataset as PNG files, with one folder per layer."""
        return self._pngs_of(self.short_dataset["out"])

    @property
    def pairs(self):
        layers = "[input, target, mask]"
        recipe = self.recipe(samples=self._bench.scale.pairs, **{"storage.layers": layers})
        return self._pngs_of(self._stored("pairs", recipe)["out"])

    @property
    def checkpoint(self):
        def write(out):
            self._bench.run(program("making.checkpoint", out=out))

        return self._folder_made_once("checkpoint", write)
