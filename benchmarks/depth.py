"""`flaresynth prepare` beside transformers' depth pipeline, on the same photos and device."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from measuring import FLARESYNTH, measure

STOCK = """
import pathlib, sys, transformers
estimate = transformers.pipeline("depth-estimation", "Intel/dpt-large")
for path in pathlib.Path(sys.argv[1]).iterdir():
    estimate(str(path))
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backgrounds", type=Path, required=True, help="a folder of JPEG photos")
    parser.add_argument("--count", type=int, default=16)
    options = parser.parse_args()
    chosen, cores = sorted(options.backgrounds.rglob("*.jpg"))[: options.count], os.cpu_count()
    with tempfile.TemporaryDirectory() as work:
        photos = Path(work, "photos")
        photos.mkdir()
        for number, path in enumerate(chosen):
            shutil.copy(path, photos / f"{number}.jpg")
        recipe = ["--recipe", "flare7k-star", "--set", "flares.generate=1", "--backgrounds", photos]
        for name, command in (
            ("stock pipeline", [sys.executable, "-c", STOCK, photos]),
            ("flaresynth prepare", [*FLARESYNTH, "prepare", *recipe]),
        ):
            run = measure(command, cores, FLARESYNTH_CACHE=Path(work, "cache"))
            print(
                f"{name:20}{run.seconds / len(chosen):8.3f} s a photo{run.peak_megabytes:8.0f} MB"
            )


if __name__ == "__main__":
    main()
