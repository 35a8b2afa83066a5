"""The stock depth pipeline, and the difference between our cached maps and its maps."""

import time
from pathlib import Path

import numpy as np

_MAPS_COMPARED = 16


def read_weights(**recipe):
    """Download and read the weights, and return which model the recipe means."""
    from flaresynth import load_recipe
    from flaresynth.depth.identity import identify_depth
    from flaresynth.sources.hub import fetch_file

    depth = load_recipe(**recipe).depth
    model, revision = str(depth.model), identify_depth(depth).revision
    local = Path(model, "model.safetensors")
    if weights := local if local.exists() else fetch_file(model, local.name, revision):
        weights.read_bytes()
    return {"model": model, "revision": revision}


def stock(folder, out, model, revision, device):
    """Run the pipeline, save its network's first maps, and return when each photo was finished."""
    import transformers

    estimate = transformers.pipeline("depth-estimation", model, revision=revision, device=device)
    latest, ends = {}, list[float]()
    estimate.model.register_forward_hook(lambda _, __, outputs: latest.update(outputs))
    Path(out).mkdir()
    for path in sorted(Path(folder).iterdir()):
        estimate(str(path))
        if len(ends) < _MAPS_COMPARED:
            np.save(Path(out, path.stem), latest["predicted_depth"][0].cpu().numpy())
        ends.append(time.time())
    return {"ends": ends}


def deviation(exact, **recipe):
    """Return the cached maps' error as a fraction of each map's range."""
    from flaresynth import load_recipe
    from flaresynth.execution.machines import open_runner
    from flaresynth.pipeline.plan import plan_job

    with open_runner(1, "cpu", None, False) as runner:
        job = plan_job(load_recipe(**recipe), runner)
    errors = []
    photos = {Path(photo.path).stem: photo for photo in job.plan.inputs.backgrounds}
    for path in Path(exact).iterdir():
        raw, photo = np.load(path), photos[path.stem]
        errors.append(np.abs(job.assets.depth(photo).values() - (raw - raw.min()) / np.ptp(raw)))
    return {
        "most": float(max(error.max() for error in errors)),
        "mean": float(np.mean([error.mean() for error in errors])),
    }
