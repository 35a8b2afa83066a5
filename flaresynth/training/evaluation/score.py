"""Judging a recipe by training a small network on it, and scoring that network on real pairs."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from flaresynth import __version__
from flaresynth.dataset.store.manifest import Plan
from flaresynth.errors import InputError, listing
from flaresynth.execution.devices import Device
from flaresynth.execution.machines import open_runner
from flaresynth.optics.psnr import psnr
from flaresynth.paths import Location
from flaresynth.pipeline.plan import plan_job
from flaresynth.progress import Progress
from flaresynth.recipe.loading import Overrides, RecipeSource, load_recipe
from flaresynth.recipe.models import Recipe
from flaresynth.sources.folder import Folder, open_folder
from flaresynth.sources.hashing import hash_of
from flaresynth.sources.matching import without_suffix
from flaresynth.sources.pairs.files import ImageFile, Pair
from flaresynth.sources.pairs.pair_set import PairSet, validation_pairs
from flaresynth.sources.splits.held_out import HeldOut
from flaresynth.training.checkpoints import load_checkpoint
from flaresynth.training.config import load_config
from flaresynth.training.data.origins import split_hashes
from flaresynth.training.data.overlap import overlap_finder
from flaresynth.training.evaluation.cases import Case, Cases
from flaresynth.training.evaluation.comparing import LoadedLpips, compare_with_truth, load_lpips
from flaresynth.training.evaluation.score_results import PairsScore, Score
from flaresynth.training.loop.train import train
from flaresynth.training.restoring.inference import restore_pixels
from flaresynth.training.restoring.result_files import write_result

SAMPLES = 24_000
RUNS = "runs/score"


def score(
    recipe: RecipeSource,
    pairs: Location | Sequence[Location],
    *,
    seeds: int = 1,
    samples: int | None = None,
    backgrounds: Location | None = None,
    scenes: int | None = None,
    flares: Location | None = None,
    overrides: Overrides = (),
    runs: Location = RUNS,
    lpips: bool = True,
    device: Device = "auto",
    progress: bool = True,
) -> Score:
    """Train a network on the recipe's stream, once per seed, and score it on each of `pairs`.

    The config is `lite-haze` for a haze recipe, and `lite` for any other.
    The runs are kept under `runs`, so that a later call resumes them or only scores them. A change
    to the recipe, its inputs, its plug-ins or that config starts a new run.
    """
    folders = [pairs] if isinstance(pairs, str | os.PathLike) else list(pairs)
    if not folders:
        raise InputError("Give at least one folder of pairs.")
    if seeds < 1:
        raise InputError(f"seeds must be at least 1, not {seeds}.")
    given = load_recipe(
        recipe, backgrounds=backgrounds, scenes=scenes, flares=flares, overrides=overrides
    )
    probe = load_config("lite-haze" if given.task == "haze" else "lite")
    steps = -(-(SAMPLES if samples is None else samples) // probe.batch_size)
    rendered, messages = load_recipe(given, overrides=probe.data), Progress(progress)
    if load_recipe(rendered, overrides=overrides) != rendered:
        raise InputError(
            f"score renders every recipe at {rendered.size[0]} px from whole photos, so it cannot "
            "judge size or backgrounds.fit. Leave them out of --set."
        )
    pair_sets = [validation_pairs(folder, messages) for folder in folders]
    with overlap_finder(messages) as finder:
        real_pictures = {each.place: finder.held_out(each) for each in pair_sets}
    trained = []
    for seed in range(seeds):
        seeded = load_recipe(rendered, overrides={"seed": given.seed + seed})
        config = load_config(probe, steps=steps, overrides={"seed": seed})
        plan = _plan(seeded, messages)
        for place, pictures in real_pictures.items():
            _refuse_overlap(seeded, plan, place, pictures)
        key = hash_of(plan.work_id, config.model_dump(exclude={"machine"}), __version__)[:16]
        messages.say(f"Seed {seed + 1} of {seeds}")
        trained.append(train(config, seeded, Path(runs, key), device=device, progress=progress))

    checkpoints = [run.checkpoint for run in trained]
    perceptual = load_lpips(lpips, None, progress)
    results = [_score_pairs(checkpoints, each, perceptual, messages) for each in pair_sets]
    return Score(trained[0].data_id, steps * probe.batch_size, results, checkpoints)


def _plan(recipe: Recipe, progress: Progress, held_out: HeldOut | None = None) -> Plan:
    with open_runner(None, "cpu", None, progress.shown) as runner:
        return plan_job(recipe, runner, held_out).plan


def _refuse_overlap(recipe: Recipe, plan: Plan, place: str, pictures: HeldOut) -> None:
    """Refuse pairs whose pictures, or copies of them, are among the recipe's training files."""
    apart = _plan(recipe, Progress(False), pictures)
    if shared := split_hashes(plan, "train") - split_hashes(apart, "train"):
        files = (*plan.inputs.backgrounds, *plan.inputs.flares, *plan.inputs.reflective)
        raise InputError(
            listing(
                f"The recipe trains on files that show the same pictures as the pairs in {place}:",
                [file.path for file in files if file.sha256 in shared],
                "The scores would be too high. Move these files away, or score on other pairs.",
                most=10,
            )
        )


def _score_pairs(
    checkpoints: list[str], real: PairSet, lpips: LoadedLpips, progress: Progress
) -> PairsScore:
    with tempfile.TemporaryDirectory() as work:
        folders = [open_folder(work) / f"seed-{seed + 1}" for seed in range(len(checkpoints))]
        clean = [_restore(each, real, to) for each, to in zip(checkpoints, folders, strict=True)]
        cases = [
            Case(pair.target, [pair.input, *(_result(to, pair) for to in folders)], pair.mask)
            for pair in real.pairs
        ]
        # The pairs were checked when they were opened, and a poor network must still be scored.
        found = Cases(cases, real.mask_kind)
        evaluation = compare_with_truth(found, lpips, progress, check_pairing=False)
    return PairsScore(real.place, evaluation, clean)


def _result(folder: Folder, pair: Pair) -> ImageFile:
    return ImageFile(folder, f"{without_suffix(pair.input.path)}.png")


def _restore(checkpoint: str, real: PairSet, out: Folder) -> float:
    """Write the restored inputs, and return the mean PSNR of the restored ground truth."""
    network, clean_psnr = load_checkpoint(checkpoint).network, []
    for index, pair in enumerate(real.pairs):
        arrays = real.arrays(index)
        write_result(Path(str(_result(out, pair))), restore_pixels(network, arrays["input"]).clean)
        clean_psnr.append(psnr(restore_pixels(network, arrays["target"]).clean, arrays["target"]))
    return fmean(clean_psnr)
