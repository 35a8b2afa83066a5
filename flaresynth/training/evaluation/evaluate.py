"""The `evaluate` function, which scores folders of predictions."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from flaresynth.errors import InputError
from flaresynth.execution.runner import check_workers
from flaresynth.paths import Location
from flaresynth.progress import Progress, counted
from flaresynth.sources.pairs.checks import check_images
from flaresynth.sources.pairs.masks import recognise_masks
from flaresynth.sources.pairs.pairing import describe_unmatched
from flaresynth.training.evaluation.cases import Cases, find_cases
from flaresynth.training.evaluation.comparing import LoadedLpips, compare_with_truth, load_lpips
from flaresynth.training.evaluation.quality.scoring import score_without_truth
from flaresynth.training.evaluation.results import Evaluation


def evaluate(
    pred: Location | Sequence[Location] | Mapping[str, Location],
    gt: Location | None = None,
    mask: Location | None = None,
    *,
    luma: bool = False,
    lpips: bool = True,
    lpips_weights: Location | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Evaluation:
    """Score each folder in `pred` on the images that all of them and `gt` have.

    `pred` may be a dictionary of methods' names and their folders. `mask` is a folder of masks.
    Flare7K's, which colour a flare's regions, give G-PSNR and S-PSNR. FlareX's, which are white on
    the pixels to leave out, give the masked PSNR. With `luma`, PSNR and SSIM are those of the Y
    channel, as in BasicSR. `lpips_weights` is a local copy of torchvision's AlexNet, which is
    otherwise downloaded. Without `gt`, the scores are NIQE and MUSIQ-AVA. MUSIQ-AVA needs the
    `quality` extra.
    """
    methods: list[tuple[str | None, Location]]
    if isinstance(pred, Mapping):
        methods = list(pred.items())
    else:
        methods = [
            (None, each) for each in ([pred] if isinstance(pred, str | os.PathLike) else pred)
        ]
    scorer = Scorer(luma, lpips, lpips_weights, workers, progress)
    scorer.check_settings(has_truth=gt is not None)
    return scorer.score(scorer.find(methods, gt, mask))


@dataclass
class Scorer:
    """The steps of `evaluate`, so that several test sets can be checked before any is scored."""

    luma: bool
    lpips: bool
    lpips_weights: Location | None
    workers: int | None
    progress: bool

    def check_settings(self, has_truth: bool) -> None:
        """Refuse a setting that has no effect. `has_truth` is true if any set has a `gt`."""
        check_workers(self.workers)
        if not has_truth and (self.luma or self.lpips_weights is not None):
            raise InputError("--luma and --lpips-weights need the ground truth: name it with --gt.")
        if self.lpips_weights is not None and not self.lpips:
            raise InputError("--lpips-weights has no use with --no-lpips: leave one of them out.")

    def find(
        self,
        methods: Sequence[tuple[str | None, Location]],
        gt: Location | None,
        mask: Location | None,
    ) -> Cases:
        """Pair and check one test set's files. Each method is a name, or None, and a folder."""
        if not methods:
            raise InputError("Give at least one folder of predictions.")
        if gt is None and mask is not None:
            raise InputError("--mask needs the ground truth: name it with --gt.")
        names = _method_names([name for name, _ in methods])
        found = find_cases([folder for _, folder in methods], gt, mask)
        found.method_names, reporter = names, Progress(self.progress)
        if found.unmatched:
            reporter.warn(describe_unmatched(found.unmatched))
        if gt is None:
            check_images([[f] for case in found.cases for f in case.preds], reporter, "images")
            return found
        if fitted := check_images([case.files() for case in found.cases], reporter):
            resizes = any(case.reference.fit == "resize" for case in found.cases)
            change = "resized" if resizes else "cropped about its centre"
            found.notes.append(
                f"The ground truth of {counted(fitted, 'image')} is {change} to the prediction's "
                "size."
            )
        masks = (case.mask for case in found.cases if case.mask)
        found.mask_kind = recognise_masks(masks, self.workers)
        return found

    def score(self, found: Cases) -> Evaluation:
        reporter = Progress(self.progress)
        if found.has_truth:
            return compare_with_truth(found, self._lpips, reporter, self.workers, luma=self.luma)
        return score_without_truth(found, reporter)

    @cached_property
    def _lpips(self) -> LoadedLpips:
        return load_lpips(self.lpips, self.lpips_weights, self.progress)


def _method_names(given: list[str | None]) -> dict[int, str]:
    names: dict[int, str] = {}
    for position, name in enumerate(given):
        if name is None:
            continue
        if not (name := " ".join(str(name).split())):
            raise InputError("A method's name is empty. Write it as --method NAME DIR.")
        if name in names.values():
            raise InputError(f"Two methods of one test set are named {name}. Rename one of them.")
        names[position] = name
    return names
