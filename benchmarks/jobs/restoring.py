"""Times `restore` with `lite`, on one photo and on folders of small and large ones."""

from benchmarks.invoking import INTERFACES, command
from benchmarks.table import duration, row


def restore(bench):
    inputs = bench.inputs
    folders = {
        "512 px": inputs.pairs / "input",
        "12 megapixels": inputs.photos(inputs.large) / "photos",
    }

    def run(interface, images, cores=None, **options):
        options |= {"checkpoint": inputs.checkpoint, "images": images, "out": bench.scratch("out")}
        return bench.run(interface("restore", **options), cores)

    for (size, folder), target in zip(folders.items(), ("", "1 s"), strict=True):
        photos = sorted(folder.iterdir())
        what = f"`restore` of {len(photos)} photos of {size}, per photo"
        for name, interface in INTERFACES.items():
            one, every = run(interface, photos[0]), run(interface, folder)
            yield row(f"`restore` of one photo of {size}, {name}", one)
            further = duration(max(0, every.seconds - one.seconds) / (len(photos) - 1))
            note = f"each photo after the first: {further}"
            yield row(f"{what}, {name}", every.per(len(photos)), target=target, note=note)
        yield row(f"{what}, on one core", run(command, folder, 1).per(len(photos)))
        yield row(f"{what}, as JPEG", run(command, folder, jpeg=95).per(len(photos)))
