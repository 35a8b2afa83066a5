"""Times depth estimation, from files to the cache, and transformers' own pipeline."""

from pathlib import Path

from benchmarks.invoking import command, program
from benchmarks.jobs.gpu import require_gpu
from benchmarks.measuring import CORES
from benchmarks.table import duration, row

_STOCK = "stock pipeline"
_GPU_SECONDS_PER_PHOTO = 0.0016  # DPT-large on an H100
_SLOW_SECONDS_PER_PHOTO = 0.01  # Two cores can keep up with this.


def on_cpu(bench):
    count = len(CORES) * bench.scale.depth_rounds
    if "bf16" in Path("/proc/cpuinfo").read_text():
        variants = [("Depth on a CPU with bfloat16", False, 2.5)]
    else:
        what = "Depth on a CPU without bfloat16"
        variants = [(what, False, 1), (f"{what}, with `depth.approximate`", True, 2)]
    yield from _compare(bench, "cpu", variants, count, first=len(CORES))


def on_gpu(bench):
    variants, count = (
        [(f"Depth on {require_gpu(bench)}", False, 15)],
        bench.inputs.standard.count // 2,
    )
    yield from _compare(bench, "cuda", variants, count, first=count // 4)


def host(bench):
    """Run the GPU's code around a network that only sleeps, to time everything else."""
    recipe = _recipe(bench, bench.inputs.standard.count // 3, _tiny_model(bench))
    fast, slow = (
        bench.run(
            program("depth_stand_in.prepare", seconds=seconds, **recipe),
            cache=bench.scratch("cache"),
        )
        for seconds in (_GPU_SECONDS_PER_PHOTO, _SLOW_SECONDS_PER_PHOTO)
    )
    what, feeding = "Depth around a stand-in network", fast.findings["feeding"]
    note = f"the feeding thread takes {1000 * feeding:.3f} ms of CPU time, and its target is 0.2"
    yield row(
        f"{what}, per photo on {len(CORES)} cores",
        fast.self_timed(),
        "the CPU time of all its threads",
        fast.self_timed("cpu_seconds"),
        note=note,
    )
    what += f" that takes {duration(_SLOW_SECONDS_PER_PHOTO)}, per photo"
    yield row(what, slow.self_timed(), note=f"the network is idle for {slow.findings['idle']:.1%}")


def start_up(bench):
    """Time `prepare` for flares and a tiny depth model together, and for each of them alone."""
    model, count = _tiny_model(bench), 8 * len(CORES)
    flares = {"flares.generate": bench.scale.flares // 10 or 1}
    depth, both = _recipe(bench, count, model), _recipe(bench, count, model, **flares)
    # Enough samples to need every flare.
    both["samples"] = depth["samples"] = bench.scale.flares
    no_depth = both | {"overrides": both["overrides"] | {"depth.model": "null"}}
    alone, loading, together = (
        bench.run(command("prepare", **recipe, device="cpu"), cache=bench.scratch("cache"))
        for recipe in (no_depth, depth, both)
    )
    in_turn = loading._replace(seconds=alone.seconds + loading.seconds)
    note = f"flares alone {duration(alone.seconds)}, depth alone {duration(loading.seconds)}"
    yield row("Depth's start-up with flares to prepare", together, "in turn", in_turn, note=note)


def _tiny_model(bench):
    folder = bench.work / "tiny-dpt"
    if not (folder / "model.safetensors").exists():
        bench.run(program("depth_stand_in.save_tiny_model", folder=folder))
    return folder


def _recipe(bench, count, model, **overrides):
    folder = bench.inputs.photos(bench.inputs.standard._replace(count=count))
    return {
        "recipe": "flare7k-star",
        "backgrounds": folder / "photos",
        "samples": count,
        "overrides": {"flares.generate": 1, "depth.model": model, "lights.count": 2, **overrides},
    }


def _compare(bench, device, variants, count, first):
    """Compare with the stock pipeline. The `first` photos count as part of the start-up."""
    model = bench.options.depth_model
    model = Path(model).absolute() if Path(model).is_dir() else model
    plain, exact = _recipe(bench, count, model), bench.scratch("stock-maps")
    # This runs first, so that neither side pays for downloading or reading the weights.
    found = bench.run(program("depth.read_weights", **plain)).findings
    stock = program("depth.stock", folder=plain["backgrounds"], out=exact, device=device, **found)
    theirs = bench.run_with_tuned_malloc(stock)
    peer_rate, peer_start = _rate_and_start_up(theirs, theirs.findings["ends"], first)
    for what, approximate, target in variants:
        recipe = _recipe(bench, count, model, **{"depth.approximate": approximate})
        cache = bench.scratch("cache")
        ours = bench.run(command("prepare", **recipe, device=device), cache=cache)
        ends = sorted(entry.stat().st_mtime for entry in cache.glob("depth/*.entry"))
        assert len(ends) == count
        rate, start = _rate_and_start_up(ours, ends, first)
        off = bench.run(program("depth.deviation", exact=exact, **recipe), cache=cache).findings
        note = f"off by {off['mean']:.2%} of the map's range on average, {off['most']:.1%} at most"
        yield row(f"{what}, per photo", rate, _STOCK, peer_rate, target, note)
        yield row(f"{what}, start-up", start, _STOCK, peer_start)
        yield row(f"{what}, {count:,} photos from start to exit", ours, _STOCK, theirs)


def _rate_and_start_up(run, ends, first):
    """Divide a run's time, given the moment at which each photo was finished."""
    each = (ends[-1] - ends[first - 1]) / (len(ends) - first)
    return run._replace(seconds=each), run._replace(seconds=run.seconds - len(ends) * each)
