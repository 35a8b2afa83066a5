"""Restoring one photo, from its file to the files of its results."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags

from flaresynth.sources.images import UnreadableError
from flaresynth.sources.originals import Original, count_frames, decode_original
from flaresynth.sources.ownership.files import OutputFile
from flaresynth.sources.ownership.marks import FileKind
from flaresynth.training.networks import Restorer
from flaresynth.training.restoring.encoding import (
    MAX_JPEG_EXIF_BYTES,
    MAX_JPEG_SIDE,
    encode_jpeg,
    encode_png,
)
from flaresynth.training.restoring.inference import Layers, apply_maps, network_input
from flaresynth.training.restoring.record import Settings
from flaresynth.training.restoring.result_files import ResultFolders, is_up_to_date
from flaresynth.training.restoring.threads import MemoryBudget, Predict


@dataclass
class Outcome:
    """What became of one photo."""

    problem: str = ""
    """Why the photo has no result. It is empty if it has one."""
    was_up_to_date: bool = False
    lost_frames: int = 0
    keeps_gps: bool = False
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class PhotoRestorer:
    """Restores photos with one network and one set of options. Threads may share it."""

    network: Restorer
    predict: Predict
    settings: Settings
    outputs: ResultFolders
    memory: MemoryBudget = field(default_factory=MemoryBudget)

    def restore(self, photo: Path, name: str) -> Outcome:
        """Write the photo's results under this name, unless they are up to date."""
        try:
            data = _read(photo)
            files = self.outputs.files(name, data)
            if all(map(is_up_to_date, files.values())):
                outcome = Outcome(was_up_to_date=True)
            else:
                with self.memory.reserve(data):
                    outcome = self._write_results(photo, decode_original(data), files)
        except UnreadableError as error:
            return Outcome(str(error), warnings=[f"Skipping {photo}: {error}."])
        if (frames := count_frames(data)) > 1:
            outcome.lost_frames = frames - 1
            outcome.warnings.append(f"{photo} has {frames:,} frames. Only the first is restored.")
        return outcome

    def _write_results(
        self, photo: Path, original: Original, files: Mapping[FileKind, OutputFile]
    ) -> Outcome:
        pixels, alpha, quality = original.pixels, original.alpha, self.settings.jpeg
        outcome, side_by_side = Outcome(), files.get("side-by-side picture")
        longest = max(len(pixels), pixels.shape[1] * (2 if side_by_side else 1))
        if quality and longest > MAX_JPEG_SIDE:
            raise UnreadableError("too large for JPEG; leave out --jpeg")
        if quality and alpha is not None and alpha.min() < np.iinfo(alpha.dtype).max:
            outcome.warnings.append(f"JPEG has no transparency, so {photo} is put on black.")
        exif = self._exif_bytes(photo, original, outcome.warnings)
        outcome.keeps_gps = bool(exif) and ExifTags.IFD.GPSInfo in original.exif

        def with_alpha(picture: NDArray[Any]) -> NDArray[Any]:
            return picture if alpha is None else np.dstack([picture, alpha])

        def encode(picture: NDArray[Any], exif: bytes = b"") -> bytes:
            return encode_jpeg(picture, quality, exif) if quality else encode_png(picture, exif)

        clean, flare = self._layers(original, flare="flare layer" in files)
        files["restored picture"].write(encode(with_alpha(clean), exif))
        if flare is not None:
            files["flare layer"].write(encode(with_alpha(flare)), "--flare-out")
        if side_by_side:
            both = np.hstack([with_alpha(pixels), with_alpha(clean)])
            side_by_side.write(encode(both), "--side-by-side-out")
        return outcome

    def _layers(self, original: Original, flare: bool) -> Layers:
        pixels, alpha, settings = original.pixels, original.alpha, self.settings
        # Invisible pixels are often white, and the network would take them for light sources.
        visible = pixels if alpha is None else pixels * (alpha > 0)[..., None]
        layers = apply_maps(
            self.network,
            visible,
            self.predict(network_input(self.network, visible, settings.working_size)),
            flare=flare,
            blend_lights=settings.blend_lights,
            strength=settings.strength,
        )
        if alpha is not None:
            np.copyto(layers.clean, pixels, where=(alpha == 0)[..., None])
        return layers

    def _exif_bytes(self, photo: Path, original: Original, warnings: list[str]) -> bytes:
        try:
            exif = original.exif.tobytes() if original.exif else b""
        except Exception as error:  # Pillow raises many kinds of error for a value of a wrong type
            problem = f"damaged ({error})"
        else:
            if not self.settings.jpeg or len(exif) <= MAX_JPEG_EXIF_BYTES:
                return exif
            problem = "too long for JPEG"
        warnings.append(f"The EXIF data of {photo} is {problem}, so its result has none.")
        return b""


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UnreadableError(error.strerror) from None
