"""Encoding results as PNG or JPEG files."""

import io
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

MAX_JPEG_SIDE = 65500
MAX_JPEG_EXIF_BYTES = 65533

_PERCEPTUAL_INTENT = b"\0"
_PNG_HEADER_END = 33


def encode_png(pixels: NDArray[Any], exif: bytes = b"") -> bytes:
    """Encode sRGB or sRGB-and-alpha pixels of 8 or 16 bits."""
    # OpenCV is twice as fast as Pillow, which also cannot write 16-bit colour.
    order = cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA
    data = cv2.imencode(".png", cv2.cvtColor(pixels, order))[1].data
    chunks = io.BytesIO()
    PngImagePlugin.putchunk(chunks, b"sRGB", _PERCEPTUAL_INTENT)
    if exif:
        PngImagePlugin.putchunk(chunks, b"eXIf", exif.removeprefix(b"Exif\0\0"))
    return b"".join([data[:_PNG_HEADER_END], chunks.getvalue(), data[_PNG_HEADER_END:]])


def encode_jpeg(pixels: NDArray[Any], quality: int, exif: bytes = b"") -> bytes:
    """Encode the pixels that `encode_png` takes, with 8 bits and over a black background."""
    white = np.iinfo(pixels.dtype).max
    if pixels.shape[2] == 4:
        pixels = cv2.multiply(pixels[..., :3], pixels[..., [3, 3, 3]], scale=1 / white)
    if pixels.dtype != np.uint8:
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / white)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=int(quality), subsampling="4:4:4", exif=exif)
    return file.getvalue()
