"""What reads a stored dataset."""

import os

from benchmarks.invoking import INTERFACES, command, function, program
from benchmarks.measuring import CORES
from benchmarks.table import duration, row


def read(bench):
    dataset = bench.inputs.short_dataset["out"]
    for dtype in ("float32", "uint8"):
        how = {"count": 4 * bench.scale.samples, "workers": len(CORES), "dtype": dtype}
        peer = program("reading.png_files", folder=bench.inputs.pngs, **how)
        ours = program("reading.stored", dataset=dataset, **how)
        theirs, own = bench.at_its_best(peer).inner(), bench.run(ours).inner()
        what = f"`open_dataset` through a DataLoader, shuffled, a sample in {dtype}"
        floor = bench.run(program("reading.ready_made", dataset=dataset, **how)).inner()
        most = theirs.seconds / floor.seconds
        note = f"ready-made tensors {duration(floor.seconds)}, ratio {most:.1f}"
        yield row(what, own, "PNG files through Pillow", theirs, 5, note)


def _evict(files):
    for path in files:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def verify(bench):
    dataset = bench.inputs.full_dataset["out"]
    files = [path for path in dataset.rglob("*") if path.is_file()]
    what = f"`verify` of {sum(path.stat().st_size for path in files) / 1e9:.1f} GB"
    plain, peer = program("floors.read", folder=dataset, threads=len(CORES)), "reading the files"
    _evict(files)
    floor = bench.run(plain).inner()
    _evict(files)
    yield row(f"{what} from the disk", bench.run(command("verify", path=dataset)), peer, floor, 1)
    floor = bench.run(plain).inner()
    for name, interface in INTERFACES.items():
        ours = bench.run(interface("verify", path=dataset))
        yield row(f"{what} from the page cache, {name}", ours, peer, floor)


def export(bench):
    short, full = bench.inputs.short_dataset, bench.inputs.full_dataset
    encode = program("floors.png", dataset=short["out"], threads=len(CORES))
    floor = bench.at_its_best(encode).inner().per(short["samples"])
    for format in ("folders", "webdataset"):
        for build, name in ((full, "command"), (short, "command"), (short, "Python")):
            how = {"dataset": build["out"], "format": format, "out": bench.scratch("export")}
            ours = bench.run(INTERFACES[name]("export", **how)).per(build["samples"])
            what = f"`export` of {build['samples']:,} samples as {format}, {name}, a sample"
            yield row(what, ours, "PNG encoding alone", floor, 1)


def report(bench):
    build = bench.inputs.full_dataset
    how = {"dataset": build["out"], "out": bench.scratch("report.html")}
    what = f"`report` on {build['samples']:,} samples"
    yield row(f"{what}, command", bench.run(command("report", **how)))
    yield row(f"{what}, Python", bench.run(function("write_report", **how)))
