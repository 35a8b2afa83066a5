"""Scores images that have no ground truth, with NIQE and with pyiqa's MUSIQ-AVA."""

import sys
from contextlib import redirect_stdout

import numpy as np
from PIL import Image

from flaresynth import __version__
from flaresynth.errors import InputError
from flaresynth.optics.psnr import PEAK
from flaresynth.progress import Progress
from flaresynth.sources.hashing import hash_of
from flaresynth.sources.hub import brief, giving_up_on_silence
from flaresynth.sources.matching import without_suffix
from flaresynth.training.evaluation.cases import Cases
from flaresynth.training.evaluation.metrics import Rgb, Scores
from flaresynth.training.evaluation.quality.niqe import BLOCK_SIDE, niqe
from flaresynth.training.evaluation.results import (
    Evaluation,
    ScoredFolder,
    ScoredImage,
    restore_settings,
)

SIZE = (600, 400)
"""NightHazeFormer's paper resizes every image to this width and height."""
_MUSIQ_MODEL = "musiq-ava"


def score_without_truth(found: Cases, progress: Progress) -> Evaluation:
    """Compute NIQE and MUSIQ-AVA of every prediction."""
    cases, musiq, not_computed = found.cases, None, {}
    try:
        musiq = _Musiq()
    except InputError as error:
        not_computed["musiq_ava"] = str(error)
    results = [
        ScoredFolder(str(file.folder), [], found.method_names.get(column))
        for column, file in enumerate(cases[0].preds)
    ]
    with progress.bar("Scoring", len(cases), "images") as bar:
        for case in cases:
            for result, file in zip(results, case.preds, strict=True):
                scores, settings = _score(file.read(), musiq), restore_settings(file)
                result.images.append(ScoredImage(file.path, None, None, scores, settings))
            bar.update()
    if not results[0].means["niqe"].images:
        not_computed["niqe"] = "The images are flat."
    return Evaluation(
        results,
        test_set_hash=hash_of(sorted(without_suffix(case.reference.path) for case in cases)),
        masks_hash=None,
        settings={
            "flaresynth": __version__,
            "pyiqa": musiq.version if musiq else None,
            "pixels": f"8-bit sRGB, upright, resized to {SIZE[0]}×{SIZE[1]} (bicubic)",
            "niqe": {"model": "niqe", "block_side": BLOCK_SIDE, "grey": "BT.601, full range"},
            "musiq_ava": {"model": _MUSIQ_MODEL},
        },
        not_computed=not_computed,
        unmatched=found.unmatched,
        notes=[
            "With no --gt, each image is judged alone. Lower NIQE and higher MUSIQ are better.",
            *(note for result in results for note in result.notes()),
        ],
        cases=cases,
    )


class _Musiq:
    """Runs MUSIQ-AVA on the CPU, so that scores do not depend on a GPU's precision."""

    def __init__(self) -> None:
        try:
            import pyiqa
        except ImportError as error:
            raise InputError(
                f"It needs pyiqa ({error}): pip install 'flaresynth[quality]'. pyiqa's licence is "
                "non-commercial."
            ) from None
        import torch

        self.version: str | None = getattr(pyiqa, "__version__", None)
        try:
            # pyiqa announces downloads on standard output, where --json goes.
            with redirect_stdout(sys.stderr), giving_up_on_silence():
                self._metric = pyiqa.create_metric(_MUSIQ_MODEL, device=torch.device("cpu"))
        except Exception as error:
            raise InputError(
                f"pyiqa cannot load {_MUSIQ_MODEL}: {brief(error)}. Offline, copy its weights to "
                f"the folder pyiqa in {torch.hub.get_dir()}."
            ) from None

    def score(self, image: Rgb) -> float:
        import torch

        batch = torch.from_numpy(image).permute(2, 0, 1)[None].contiguous() / PEAK
        return float(self._metric(batch))


def _score(image: Rgb, musiq: _Musiq | None) -> Scores:
    resized = np.array(Image.fromarray(image).resize(SIZE, Image.Resampling.BICUBIC))
    return {"niqe": niqe(resized), "musiq_ava": musiq.score(resized) if musiq else None}
