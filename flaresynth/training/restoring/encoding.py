"""Encoding results as PNG or JPEG files. Both encoders let other threads run meanwhile."""

import io
import struct
from typing import Any

import cv2
import numpy as np
import simplejpeg
from isal import isal_zlib
from numpy.typing import NDArray
from PIL.PngImagePlugin import putchunk

MAX_JPEG_SIDE = 65500
MAX_JPEG_EXIF_BYTES = 65533

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_COLOUR_TYPES = {3: 2, 4: 6}  # by the number of channels
_PNG_FILTER_UP = 2
_PERCEPTUAL_INTENT = b"\0"
_STRIP_BYTES = 1 << 20
_JFIF_END = 20


def encode_png(pixels: NDArray[Any], exif: bytes = b"") -> bytes:
    """Encode sRGB or sRGB-and-alpha pixels of 8 or 16 bits.

    Pillow's and OpenCV's encoders take longer than all the rest of restoring. ISA-L compresses a
    photo about as tightly, several times as fast.
    """
    height, width, channels = pixels.shape
    file = io.BytesIO()
    file.write(_PNG_SIGNATURE)
    colour_type = _PNG_COLOUR_TYPES[channels]
    putchunk(file, b"IHDR", struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, colour_type))
    putchunk(file, b"sRGB", _PERCEPTUAL_INTENT)
    if exif:
        putchunk(file, b"eXIf", exif.removeprefix(b"Exif\0\0"))
    big_endian = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">"))
    rows = big_endian.reshape(height, -1).view(np.uint8)
    compressor, step = isal_zlib.compressobj(), max(1, _STRIP_BYTES // rows.shape[1])
    for top in range(0, height, step):
        above = rows[top - 1 : top] if top else np.uint8(0)
        changes = np.diff(rows[top : top + step], axis=0, prepend=above)
        filtered = np.pad(changes, ((0, 0), (1, 0)), constant_values=_PNG_FILTER_UP)
        if packed := compressor.compress(filtered.data):
            putchunk(file, b"IDAT", packed)
    putchunk(file, b"IDAT", compressor.flush())
    putchunk(file, b"IEND")
    return file.getvalue()


def encode_jpeg(pixels: NDArray[Any], quality: int, exif: bytes = b"") -> bytes:
    """Encode the pixels that `encode_png` takes, with 8 bits and over a black background."""
    white = np.iinfo(pixels.dtype).max
    if pixels.shape[2] == 4:
        pixels = cv2.multiply(pixels[..., :3], pixels[..., [3, 3, 3]], scale=1 / white)
    if pixels.dtype != np.uint8:
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / white)
    pixels = np.ascontiguousarray(pixels)
    data: bytes = simplejpeg.encode_jpeg(pixels, quality, colorsubsampling="444", fastdct=False)
    segment = b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif if exif else b""
    return b"".join([data[:_JFIF_END], segment, memoryview(data)[_JFIF_END:]])
