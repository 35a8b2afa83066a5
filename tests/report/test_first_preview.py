from PIL import Image

import flaresynth
from flaresynth.optics import blur, composite, warp
from flaresynth.report import preview


def test_the_tiny_sample_runs_the_kernels_that_are_slowest_to_compile(monkeypatch):
    called = set()
    for module, name in ((blur, "_blur"), (composite, "_composite"), (warp, "_add_warped")):
        kernel = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, k=kernel, n=name: (called.add(n), k(*a))[1])
    preview._render_tiny_sample()
    assert len(called) == 3


def test_only_the_first_preview_of_scenes_starts_a_second_process(cache, tmp_path, monkeypatch):
    started = []

    class Counted(preview.Process):
        def call(self, function):
            started.append(function)

    monkeypatch.setattr(preview, "Process", Counted)
    recipe = flaresynth.load_recipe("night", scenes=1, overrides={"size": 32})
    sheets = [
        preview.write_preview(recipe, tmp_path / f"{n}.png", count=1, workers=2) for n in "ab"
    ]
    first, second = (Image.open(sheet["path"]).tobytes() for sheet in sheets)
    assert started == [preview._render_tiny_sample] and first == second
