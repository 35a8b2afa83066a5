"""A row that sets our time a sample beside a published loader's."""

from benchmarks.bench import AbsentError
from benchmarks.invoking import program
from benchmarks.table import duration, row

_NAMES = {"flare7k": "Flare7K++ loader", "flarex": "FlareX loader"}


def beside_loader(bench, peer, what, ours, target="", photos=None, side=512):
    """The loader runs before and after `ours()`, and its faster run counts."""
    try:
        checkout = bench.checkout(peer)
    except AbsentError as reason:
        return row(what, ours(), _NAMES[peer], target=target, note=f"peer not run: {reason}")
    words = program(
        f"loaders.{peer}",
        checkout=checkout,
        folder=bench.inputs.photos(photos or bench.inputs.usual),
        flares=bench.inputs.flares,
        side=side,
        count=min(6, bench.scale.peer_samples) if photos else bench.scale.peer_samples,
    )
    runs = [bench.at_its_best(words, 1).inner()]
    own, note = ours(), ""
    if not photos:  # the rows with a target are worth more runs
        shipped = bench.once(peer, lambda: bench.run(words, 1).inner())
        runs += [bench.at_its_best(words, 1).inner(), shipped]
        note = f"as shipped {duration(shipped.seconds)}, ratio {shipped.seconds / own.seconds:.1f}"
    return row(what, own, _NAMES[peer], min(runs), target, note)
