import io

import cv2
import numpy as np
import pytest
from PIL import Image

from flaresynth.training.restoring.encoding import encode_jpeg, encode_png


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(1, 1, 3), (5, 7, 4)])
def test_a_png_holds_every_value(shape, dtype):
    pixels = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    data = encode_png(pixels[:, ::-1])
    Image.open(io.BytesIO(data)).verify()
    found = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    np.testing.assert_array_equal(found[:, ::-1, [2, 1, 0, 3][: shape[2]]], pixels, strict=True)


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
@pytest.mark.parametrize(("alpha", "expected"), [((), (250, 100, 50)), ((51,), (50, 20, 10))])
def test_a_jpeg_has_8_bits_over_black(scale, alpha, expected):
    pixels = np.asfortranarray(np.tile(np.uint8([250, 100, 50, *alpha]), (9, 17, 1)) * scale)
    found = Image.open(io.BytesIO(encode_jpeg(pixels, 100)))
    np.testing.assert_allclose(found, np.full((9, 17, 3), expected), atol=2)
