"""Compares our time per sample with that of a published data loader."""

from benchmarks.bench import UnavailableError
from benchmarks.invoking import program
from benchmarks.table import duration, row

_NAMES = {"flare7k": "Flare7K++ loader", "flarex": "FlareX loader"}


def compare_with_loader(bench, peer, what, ours, target="", photos=None, side=512, recipe=None):
    """Return a row of the table. The loader runs before and after `ours()`; its best counts.

    If `ours` builds a short `recipe`, the row also gives its figures without the start-up.
    """
    try:
        checkout = bench.checkout(peer)
    except UnavailableError as reason:
        return row(what, ours(), _NAMES[peer], target=target, note=f"peer not run: {reason}")
    argv = program(
        f"loaders.{peer}",
        checkout=checkout,
        folder=bench.inputs.photos(photos or bench.inputs.standard),
        flares=bench.inputs.flares,
        side=side,
        count=min(6, bench.scale.peer_samples) if photos else bench.scale.peer_samples,
    )
    runs = [bench.run_with_tuned_malloc(argv, 1).self_timed()]
    own, note = ours(), ""
    if not photos:  # the rows with a target are worth more runs
        shipped = bench.cached(peer, lambda: bench.run(argv, 1).self_timed())
        runs += [bench.run_with_tuned_malloc(argv, 1).self_timed(), shipped]
        note = f"as shipped {duration(shipped.seconds)}, ratio {shipped.seconds / own.seconds:.1f}"
    if recipe:
        rest = bench.past_start_up(recipe, own).seconds
        note = f"past start-up {duration(rest)}, ratio {min(runs).seconds / rest:.1f}"
    return row(what, own, _NAMES[peer], min(runs), target, note)
