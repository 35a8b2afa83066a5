"""The expected scores are from BasicSR's `calculate_niqe` at 8d56e3a, on the same grey levels."""

import numpy as np
import pytest
from PIL import Image

from flaresynth.training.evaluation.quality.niqe import niqe


def waves(seed):
    y, x = np.mgrid[:300, :400]
    noise = np.random.RandomState(seed).randint(0, 10 + 20 * seed, (300, 400, 3))
    return (90 + 60 * np.sin(x * y / 900)[..., None] * [1, 0.8, 0.5] + noise).astype(np.uint8)


def test_the_score_is_basicsrs():
    assert niqe(waves(1)) == pytest.approx(13.9854, abs=2e-4)


def test_flat_blocks_count_as_they_do_in_basicsr():
    image = waves(2)
    image[:110, :210] = 255
    assert niqe(image) == pytest.approx(13.7354, abs=2e-4)


@pytest.mark.parametrize(("name", "expected"), [("176", 6.5306), ("241", 1.9059)])
def test_real_photos_score_as_in_basicsr(real_data, name, expected):
    with Image.open(real_data / f"night-haze/real_{name}.jpg") as photo:
        resized = np.array(photo.resize((600, 400), Image.Resampling.BICUBIC))
    assert niqe(resized) == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("level", [0, 77, 255])
def test_a_flat_image_has_no_score(level):
    assert niqe(np.full((200, 200, 3), level, np.uint8)) is None


@pytest.mark.parametrize(("height", "width"), [(95, 400), (191, 191)])
def test_fewer_than_two_blocks_have_no_score(height, width):
    assert niqe(waves(1)[:height, :width]) is None
