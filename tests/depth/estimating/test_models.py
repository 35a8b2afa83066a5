"""Each family of depth models gives what it claims, whatever else is in its batch."""

import json
import math

import numpy as np
import pytest
import torch
import transformers
from depth_tools import estimate, on_cpu
from PIL import Image
from world import photo

from flaresynth import FlaresynthError, InputError
from flaresynth.depth.estimating.model import DepthModel
from flaresynth.depth.estimating.on_gpu import GpuEstimator
from flaresynth.depth.gpu_memory import naming_full_gpu
from flaresynth.depth.identity import identify_depth
from flaresynth.recipe.models import Depth
from flaresynth.sources.hashing import hash_of

VIT = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2}
PHOTOS = [photo(n, 64, 64) // (1 + 3 * n) for n in range(3)]


def save_zoedepth(folder):
    """Save a model with an indoor head that gives 2 m and an outdoor head that gives 20 m."""
    torch.manual_seed(0)
    config = transformers.ZoeDepthConfig(
        backbone_config=transformers.Dinov2Config(
            **VIT, patch_size=16, out_indices=[1, 2, 3, 4], reshape_hidden_states=False
        ),
        neck_hidden_sizes=[8] * 4,
        fusion_hidden_size=8,
        bottleneck_features=8,
        num_relative_features=8,
        bin_embedding_dim=8,
        bin_configurations=[
            {"name": name, "n_bins": 8, "min_depth": 0.001, "max_depth": farthest}
            for name, farthest in (("nyu", 10.0), ("kitti", 80.0))
        ],
        num_patch_transformer_layers=4,
        patch_transformer_hidden_size=128,
        patch_transformer_intermediate_size=16,
        patch_transformer_num_attention_heads=2,
    )
    network = transformers.ZoeDepthForDepthEstimation(config)
    for name, metres in (("nyu", 2), ("kitti", 20)):
        network.metric_head.seed_bin_regressors[name].conv2.bias.data[:] = metres
    network.save_pretrained(folder)
    transformers.ZoeDepthImageProcessor(size={"height": 64, "width": 64}).save_pretrained(folder)
    return str(folder)


def save_depth_pro(folder, field_of_view):
    """Save a model whose canonical inverse depth is close to 0.1 everywhere."""
    torch.manual_seed(0)
    encoder = {"model_type": "dinov2", **VIT, "patch_size": 4, "image_size": 16}
    config = transformers.DepthProConfig(
        patch_size=16,
        fusion_hidden_size=8,
        intermediate_hook_ids=[1],
        intermediate_feature_dims=[8],
        scaled_images_ratios=[0.5, 1],
        scaled_images_overlap_ratios=[0.0, 0.25],
        scaled_images_feature_dims=[8, 8],
        num_fov_head_layers=1,
        use_fov_model=field_of_view is not None,
        **{f"{part}_model_config": dict(encoder) for part in ("image", "patch", "fov")},
    )
    network = transformers.DepthProForDepthEstimation(config)
    network.head.layers[-2].weight.data *= 1e-6
    network.head.layers[-2].bias.data[:] = 0.1
    if field_of_view:
        network.fov_model.head.layers[-1].weight.data *= 1e-6
        network.fov_model.head.layers[-1].bias.data[:] = field_of_view
    network.save_pretrained(folder)
    transformers.DepthProImageProcessor(size={"height": 64, "width": 64}).save_pretrained(folder)
    return str(folder)


def save_glpn(folder):
    torch.manual_seed(0)
    config = transformers.GLPNConfig(
        depths=[1] * 4, hidden_sizes=[8] * 4, num_attention_heads=[1] * 4, decoder_hidden_size=8
    )
    transformers.GLPNForDepthEstimation(config).save_pretrained(folder)
    transformers.GLPNImageProcessor().save_pretrained(folder)
    return str(folder)


def test_each_photo_chooses_its_own_head_of_zoedepth(tmp_path):
    model = DepthModel(save_zoedepth(tmp_path), None)
    brightness = []

    def remember(_, arguments, keywords):
        brightness[:] = keywords["pixel_values"].mean((1, 2, 3)).tolist()

    def bright_is_indoors(*_):
        return torch.tensor([[1.0, 0] if level > -0.4 else [0, 1.0] for level in brightness])

    model.network.register_forward_pre_hook(remember, with_kwargs=True)
    model.network.metric_head.mlp_classifier.register_forward_hook(bright_is_indoors)
    maps = estimate(GpuEstimator(model, "cpu"), PHOTOS)
    assert [maps[n].mean() for n in range(3)] == pytest.approx([2, 20, 20], abs=0.3)


def test_depth_pro_gives_metres_for_its_field_of_view(tmp_path):
    model = save_depth_pro(tmp_path, field_of_view=30)
    [found] = estimate(on_cpu(model), PHOTOS[:1])
    assert identify_depth(Depth(model=model)).kind == "distance"
    assert found == pytest.approx(10 / (2 * math.tan(math.radians(15))), rel=0.01)  # 18.7 m


def test_depth_pro_without_a_field_of_view_gives_disparity(tmp_path):
    model = save_depth_pro(tmp_path, field_of_view=None)
    [found] = estimate(on_cpu(model), PHOTOS[:1])
    assert identify_depth(Depth(model=model)).kind == "disparity"
    assert found == pytest.approx(0.1, rel=0.01)


FAMILIES = [save_zoedepth, save_glpn, lambda folder: save_depth_pro(folder, 70)]


def stock_median(model):
    stock = transformers.pipeline("depth-estimation", model, device="cpu")
    return np.median(stock(Image.fromarray(PHOTOS[1]))["predicted_depth"].numpy())


@pytest.mark.parametrize("save", FAMILIES)
def test_metres_equal_the_stock_models_in_bfloat16(save, tmp_path):
    found = estimate(on_cpu(model := save(tmp_path), bfloat16=True), PHOTOS)[1]
    assert np.median(found) == pytest.approx(stock_median(model), rel=1e-3)


@pytest.mark.parametrize("save", FAMILIES)
def test_metres_equal_the_stock_models_in_a_batch(save, device, tmp_path):
    found = estimate(GpuEstimator(DepthModel(model := save(tmp_path), None), device), PHOTOS)[1]
    assert np.median(found) == pytest.approx(stock_median(model), rel=2e-3)


def test_depth_anything_gives_metres_in_batches_of_each_shape(device, tmp_path):
    backbone = transformers.Dinov2Config(
        **VIT, out_indices=[1, 2, 3, 4], reshape_hidden_states=False
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone,
        reassemble_hidden_size=16,
        neck_hidden_sizes=[8] * 4,
        fusion_hidden_size=8,
        depth_estimation_type="metric",
        max_depth=80,
    )
    transformers.DepthAnythingForDepthEstimation(config).save_pretrained(tmp_path)
    transformers.DPTImageProcessor(
        size={"height": 56, "width": 56}, keep_aspect_ratio=True, ensure_multiple_of=14
    ).save_pretrained(tmp_path)
    assert identify_depth(Depth(model=str(tmp_path))).kind == "distance"
    estimator = GpuEstimator(DepthModel(str(tmp_path), None), device)
    wide, tall = estimate(estimator, [photo(0, 140, 70), photo(0, 70, 140)])
    assert wide.shape == tall.shape[::-1] and wide == pytest.approx(40, abs=1)


def folder_of(tmp_path, **config):
    (tmp_path / "config.json").write_text(json.dumps(config))
    return Depth(model=str(tmp_path))


@pytest.mark.parametrize(
    ("model_type", "still_valid"),
    [("dpt", True), ("depth_anything", True), ("zoedepth", False), ("depth_pro", False)],
)
def test_maps_cached_by_the_first_release_are_reused_only_where_they_were_right(
    model_type, still_valid, tmp_path
):
    source = identify_depth(folder_of(tmp_path, model_type=model_type, use_fov_model=True))
    first_key = hash_of("depth", 1, source.revision, source.kind, "a" * 64)
    assert (source.cache_key("a" * 64) == first_key) == still_valid


def test_a_model_that_needs_a_scan_for_its_metres_is_refused(tmp_path):
    depth = folder_of(tmp_path, model_type="prompt_depth_anything", depth_estimation_type="metric")
    with pytest.raises(InputError, match="LiDAR scan"):
        identify_depth(depth)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError(),
        RuntimeError("MPS backend out of memory (MPS allocated: 5.56 GB, max allowed: 6.80 GB)."),
        RuntimeError("Invalid buffer size: 19.45 GB"),
        RuntimeError("CUDA error: out of memory"),
    ],
)
def test_a_full_gpu_is_named_with_the_remedy(error):
    with (
        pytest.raises(FlaresynthError, match=r"out of memory\. Do this"),
        naming_full_gpu("Do this"),
    ):
        raise error


def test_other_errors_are_not_taken_for_a_full_gpu():
    with pytest.raises(RuntimeError, match="shapes"), naming_full_gpu(""):
        raise RuntimeError("shapes cannot be multiplied")
