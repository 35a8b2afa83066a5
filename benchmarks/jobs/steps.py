"""Times training steps."""

from benchmarks.invoking import program
from benchmarks.jobs.gpu import require_gpu
from benchmarks.table import row


def uformer_on_cpu(bench):
    yield from _uformer(
        bench, "the CPU", 1.2, device="cpu", batch=1, side=128, steps=bench.scale.repeats
    )


def uformer_on_gpu(bench):
    name, steps = require_gpu(bench), 6 * bench.scale.repeats
    yield from _uformer(
        bench, name, "5, in less memory", device="cuda", batch=4, side=512, steps=steps
    )


def _uformer(bench, place, target, **options):
    theirs = bench.run_with_tuned_malloc(
        program("steps.peer", checkout=bench.checkout("flare7k"), **options)
    )
    ours = bench.run(program("steps.ours", **options))
    what, peer = (
        f"Uformer on {place}, {options['batch']} × {options['side']} px",
        "Flare7K's Uformer",
    )
    note = ours.findings["mode"]
    if options["device"] == "cuda":
        ours, theirs = (run._replace(megabytes=run.findings["gpu_mb"]) for run in (ours, theirs))
        note += "; the memory is the GPU's"
    yield row(f"{what}, per step", ours.self_timed(), peer, theirs.self_timed(), target, note)
    yield row(
        f"{what}, the first steps", ours.self_timed("first"), peer, theirs.self_timed("first")
    )


def lite(bench):
    """Time `lite`'s step on a GPU if there is one, and count its waits for the device."""
    run = bench.run(program("steps.lite", steps=4 * bench.scale.repeats))
    found = run.findings
    note = f"{found['mode']}; waits for the device in a step: {found['waits']}"
    target = "6 ms on a GPU, and no wait"
    yield row(f"A step of `lite` on {found['device']}", run.self_timed(), target=target, note=note)
