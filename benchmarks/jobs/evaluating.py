"""Compares `evaluate` with Flare7K's evaluator."""

import re

from benchmarks.invoking import INTERFACES, command, program
from benchmarks.table import row

_METRICS = {"psnr": "PSNR", "ssim": "SSIM", "g_psnr": "G-PSNR", "s_psnr": "S-PSNR"}


def evaluate(bench):
    checkout, pairs = bench.checkout("flare7k"), bench.inputs.pairs
    folders = {"pred": pairs / "input", "gt": pairs / "target", "mask": pairs / "mask"}
    theirs = bench.run_with_tuned_malloc(program("evaluator.flare7k", checkout=checkout, **folders))
    printed = dict(re.findall(r"([\w-]+): ([^,\s]+)", theirs.output))
    scores = bench.run(command("evaluate", "--json", lpips=False, **folders)).findings
    note = "ours and theirs: " + "; ".join(
        f"{label} {float(scores[key]):.4f}, {float(printed[label]):.4f}"
        for key, label in _METRICS.items()
    )
    for name, interface in INTERFACES.items():
        ours = bench.run(interface("evaluate", lpips=False, **folders))
        what = f"`evaluate` of {bench.scale.pairs} pairs, {name}"
        yield row(what, ours, "Flare7K's evaluator", theirs, 3, note * (interface is command))
