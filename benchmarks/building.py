"""Cold and warm `flare7k-star` builds, the stream and the reader, beside the Flare7K++ loader."""

import argparse
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from measuring import FLARESYNTH, measure
from PIL import Image

GENERATED = 600
PEER_AT_ITS_BEST = {
    "MALLOC_TOP_PAD_": 2**28,
    "MALLOC_TRIM_THRESHOLD_": 2**32,
    "MALLOC_MMAP_MAX_": 0,
}
READ = """
import random, sys, time, flaresynth
data = {opened}
indices = random.Random(0).sample(range(len(data)), 600)
data[0]
began = time.perf_counter()
for index in indices:
    data[index]
print((time.perf_counter() - began) / len(indices))
"""


def write_flares(work, count):
    """Past 600, copies with a trailing byte more: each is still hashed, decoded and cached."""
    generated = work.parent / "generated"
    if not generated.exists():
        measure([*FLARESYNTH, "flares", "--count", GENERATED, "--out", generated], os.cpu_count())
    for path in generated.rglob("*.png"):
        folder = work / "flares" / path.parent.relative_to(generated)
        folder.mkdir(parents=True, exist_ok=True)
        for copy in range(count // GENERATED):
            (folder / f"{copy}{path.name}").write_bytes(path.read_bytes() + bytes(copy))


def write_inputs(work, backgrounds, flares):
    """As in the real job, every sample has a photo and a depth map of its own."""
    originals = [p for p in sorted(backgrounds.rglob("*")) if p.suffix.lower() in (".jpg", ".png")]
    (work / "photos").mkdir(parents=True, exist_ok=True)
    (work / "depth").mkdir(exist_ok=True)

    def write(number):
        photo = Image.open(originals[number % len(originals)]).convert("RGB")
        photo.save(work / f"photos/{number}.jpg", quality=90, comment=str(number))
        coarse = Image.fromarray(np.random.default_rng(number).random((6, 6), np.float32))
        np.save(work / f"depth/{number}", np.asarray(coarse.resize((384, 384)), np.float16))

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(4 * flares)))
    write_flares(work, flares)
    (work / "recipe.yaml").write_text(
        f"extends: flare7k-star\nsplits: {{train: {4 * flares}}}\nbackgrounds: {{path: photos}}\n"
        "flares: {path: flares}\ndepth: {path: depth, kind: disparity}\n"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="a checkout of Flare7K")
    parser.add_argument("--backgrounds", type=Path, required=True, help="a folder of photos")
    parser.add_argument("--work", type=Path, required=True, help="room for 12 MB a flare")
    parser.add_argument("--flares", type=int, default=GENERATED, choices=range(600, 12001, 600))
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--night", action="store_true", help="also build the night recipe")
    options = parser.parse_args()
    work, cores = options.work.absolute() / f"flares-{options.flares}", options.cores
    recipe, cache, out = work / "recipe.yaml", work / "cache", work / "out.zarr"
    if not recipe.exists():
        write_inputs(work, options.backgrounds, options.flares)
    shutil.rmtree(cache, ignore_errors=True)

    def per_sample(command, **environment):
        run = measure([sys.executable, *command], 1, FLARESYNTH_CACHE=cache, **environment)
        return float(run.output.split()[-1]), run.peak_megabytes

    def peer(**environment):
        script = Path(__file__).with_name("peer_loader.py")
        return per_sample(
            [script, options.peer, work / "photos", work / "flares", 15], **environment
        )

    def build(*flags):
        shutil.rmtree(out, ignore_errors=True)
        os.sync()  # so that no earlier writing is charged to this run
        command = [*FLARESYNTH, "build", *flags, "--out", out]
        run = measure(command, cores, FLARESYNTH_CACHE=cache)
        return run.seconds * cores / (4 * options.flares), run.peak_megabytes

    def read(call, path):
        return per_sample(["-c", READ.format(opened=f"flaresynth.{call}(sys.argv[1])"), path])

    rows, tuned = {"peer as shipped": peer()}, [peer(**PEER_AT_ITS_BEST)]
    for seed, name in enumerate(("cold build", "warm build")):
        rows[name] = build("--recipe", recipe, "--set", f"seed={seed}")
        os.sync()
        tuned.append(peer(**PEER_AT_ITS_BEST))
    rows |= {"stream": read("stream", recipe), "open_dataset": read("open_dataset", out)}
    if options.night:
        night = ["--recipe", "night", "--backgrounds", work / "photos", "--flares", work / "flares"]
        night += ["--samples", 4 * options.flares]
        measure([*FLARESYNTH, "prepare", *night], os.cpu_count(), FLARESYNTH_CACHE=cache)
        rows["warm night build"] = build(*night)
    shutil.rmtree(out)
    shipped = rows["peer as shipped"]
    best = min(shipped, *tuned)
    print(f"{options.flares} flares, {4 * options.flares} samples, {cores} cores")
    print(f"{'':18}{'core ms':>9}{'x best':>8}{'x shipped':>11}{'peak MB':>9}")
    for name, (seconds, peak) in {"peer at its best": best, **rows}.items():
        ratios = f"{best[0] / seconds:8.1f}{shipped[0] / seconds:11.1f}"
        print(f"{name:18}{1000 * seconds:9.1f}{ratios}{peak:9.0f}")


if __name__ == "__main__":
    main()
