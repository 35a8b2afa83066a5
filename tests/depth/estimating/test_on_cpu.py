import hashlib
import json

import numpy as np
import pytest
import torch
import transformers
from depth_tools import estimate, on_cpu
from PIL import Image
from world import photo

import flaresynth
from flaresynth import InputError
from flaresynth.depth.estimating import int8
from flaresynth.depth.estimating.token_merging import group_similar
from flaresynth.depth.identity import identify_depth
from flaresynth.recipe.models import Depth

needs_int8 = pytest.mark.skipif(not int8.cpu_has_int8(), reason="needs an x86 CPU with AVX2")


def test_estimates_equal_the_stock_pipelines(tiny_model):
    picture = photo(0, 64, 64)
    stock = transformers.pipeline("depth-estimation", str(tiny_model), device="cpu")
    expected = stock(Image.fromarray(picture))["predicted_depth"].numpy()
    [found] = estimate(on_cpu(tiny_model), [picture])
    assert np.ptp(expected) > 0 and np.abs(found - expected).max() < 1e-3 * np.ptp(expected)


def test_bfloat16_is_close_to_float32_and_has_no_stairs(tiny_model):
    [exact], [quick] = (estimate(on_cpu(tiny_model, each), [photo(0)]) for each in (False, True))
    assert 0 < np.abs(quick - exact).mean() < 0.01 * np.ptp(exact)
    assert len(np.unique(quick)) > 0.9 * len(np.unique(exact))


def test_an_approximate_map_is_close_and_does_not_depend_on_the_other_photos(tiny_model):
    photos = [photo(number) for number in range(3)]
    [exact] = estimate(on_cpu(tiny_model), photos[2:])
    estimator = on_cpu(tiny_model, approximate=True)
    [alone], together = estimate(estimator, photos[2:]), estimate(estimator, photos, threads=2)
    assert 0 < np.abs(alone - exact).mean() < 0.03 * np.ptp(exact)
    assert np.array_equal(alone, together[2])


@needs_int8
@torch.no_grad()
def test_an_int8_layer_is_accurate_for_tokens_of_any_size():
    torch.manual_seed(0)
    layer = torch.nn.Linear(64, 24, bias=False)
    tokens = torch.randn(1, 4, 64) * torch.tensor([[0], [1e-3], [1], [1e4]])
    found, expected = int8._linear(layer, int8._pack(layer), tokens), layer(tokens)
    assert ((found - expected).norm(dim=2) <= 0.02 * expected.norm(dim=2)).all()


@needs_int8
@pytest.mark.parametrize("offset", [-5, 0, 5])
@torch.no_grad()
def test_an_int8_convolution_is_accurate_and_pads_with_zeros(offset):
    torch.manual_seed(0)
    layer, image = torch.nn.Conv2d(16, 8, 3, 2, 1), torch.randn(1, 16, 5, 7) + offset
    found, expected = int8._convolve(layer, int8._pack(layer), image), layer(image)
    assert (found - expected).norm() < 0.02 * expected.norm()


def test_the_most_similar_tokens_are_merged_and_the_class_token_is_not():
    tokens = torch.tensor([[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0.1, 0.0]])
    groups, sizes = group_similar(tokens, 1)
    assert groups.tolist() == [0, 3, 1, 2, 3] and sizes.tolist() == [1, 1, 1, 2]


def test_approximate_maps_have_their_own_id_and_cache_entries(world, tiny_model, cache):
    settings = {"depth.path": None, "depth.model": tiny_model}
    quick = settings | {"depth.approximate": True}
    prepared = flaresynth.prepare(world.recipe, samples=2, overrides=quick, device="cpu")
    exact = flaresynth.build(world.recipe, overrides=settings, dry_run=True)
    assert prepared.id != exact.id and prepared.depth_maps_added > 0
    source = identify_depth(Depth(model=str(tiny_model)))
    hashes = [hashlib.sha256(p.read_bytes()).hexdigest() for p in world.root.rglob("*.jpg")]
    assert not any((cache / f"depth/{source.cache_key(each)}.entry").exists() for each in hashes)


def test_approximating_is_refused_where_it_would_do_nothing(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "depth_anything"}))
    with pytest.raises(InputError, match="approximate would change nothing"):
        identify_depth(Depth(model=str(tmp_path), approximate=True))
    (tmp_path / "drawn.yaml").write_text("extends: flare7k-star\ndepth.model: null")
    with pytest.raises(InputError, match="approximate would change nothing"):
        flaresynth.load_recipe(tmp_path / "drawn.yaml", overrides=["depth.approximate=true"])


@pytest.mark.parametrize("name", ["flare7kpp", "flare7k-star", "flare7kpp-star", "convex"])
def test_the_paper_recipes_do_not_approximate(name):
    assert not flaresynth.load_recipe(name).depth.approximate
