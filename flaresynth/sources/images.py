"""Decodes every supported image file to upright 8-bit sRGB. Transparent parts become black."""

import functools
import io
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import cv2
import numpy as np
import PIL
import pillow_heif
import simplejpeg
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, ImageFile, UnidentifiedImageError

from flaresynth.errors import InputError

MAX_PIXELS = 256_000_000
_TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
DECODERS = (cv2.__version__, PIL.__version__, pillow_heif.__version__)
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "HEIF")
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".ppm", ".pgm", ".avif", ".heic", ".heif"),
)
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_LOST_PIXELS = re.compile("premature end|bad (huffman|arithmetic) code|instead of RST", re.I)
# For each EXIF orientation: whether to transpose, and then the steps through rows and columns.
_UPRIGHT = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
_AS_STORED = (False, 1, 1)
# The markers of tables, the restart interval, comments and metadata, which precede a frame header.
_JPEG_SEGMENTS = (0xC4, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0))
_JPEG_FRAME_HEADERS = (0xC0, 0xC1, 0xC2)  # baseline, extended and progressive
_JPEG_BLOCK_ROWS = 32  # at most; a row's colour is interpolated from the next row too

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels. The last two are exclusive."""
_Value = TypeVar("_Value", bound=np.generic)

pillow_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


class UnreadableError(InputError):
    """A file's content cannot be used. The caller adds its name."""


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableError(_TOO_LARGE)


@contextmanager
def opened(data: bytes) -> Iterator[Image.Image]:
    """Open an image. One that is too large, or that fails to decode, is an `UnreadableError`."""
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            check_size(*image.size)
            _check_planes(image)
            yield image
    except (UnreadableError, MemoryError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise UnreadableError(_TOO_LARGE) from None
    except UnidentifiedImageError:
        if data.startswith(TIFF_SIGNATURES):
            problem = "a TIFF that is damaged or holds RGB floats; save it with 8 or 16 bits"
            raise UnreadableError(problem) from None
        raise UnreadableError("not an image in a known format" if data else "empty") from None
    except Exception as error:
        raise UnreadableError(f"cut off or damaged ({error})") from None


def _check_planes(image: Image.Image) -> None:
    """Refuse a 16-bit TIFF that stores each channel apart, which Pillow would turn into noise."""
    tags = getattr(image, "tag_v2", {})
    bits = tags.get(ExifTags.Base.BitsPerSample, ())
    if tags.get(ExifTags.Base.PlanarConfiguration) == 2 and len(bits) > 1 and bits[0] > 8:
        raise UnreadableError("a 16-bit TIFF in per-channel order; save it in interleaved order")


def check_image(data: bytes) -> tuple[int, int]:
    """Return the upright width and height, after the cheapest check that finds a cut-off file."""
    # Training scripts often switch this on, and Pillow then accepts a cut-off file.
    lenient, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, False
    try:
        with warnings.catch_warnings(action="ignore"), opened(data) as image:
            width, height = image.size
            if image.format in ("JPEG", "MPO"):
                _check_jpeg(image, data)
            elif image.format == "PNG":
                with opened(data) as unread:
                    unread.verify()
            else:
                image.load()
                _check_range(image)
                width, height = image.size
            return (height, width) if orientation_of(image, data) >= 5 else (width, height)
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = lenient


def _check_jpeg(image: Image.Image, data: bytes) -> None:
    """Raise if part of a JPEG is missing. Pillow and OpenCV would silently fill it with grey."""
    if data.endswith(bytes(256)) and data.rfind(b"\xff\xd9") < data.rfind(b"\xff\xda"):
        raise UnreadableError("cut off or damaged (it ends in zeros)")  # a stopped download
    try:
        simplejpeg.decode_jpeg(data, "GRAY", min_height=1, min_width=1, strict=True)
    except ValueError as warning:
        if _LOST_PIXELS.search(str(warning)):
            raise
        image.draft(None, (1, 1))  # many cameras' intact files cause other warnings
        image.load()


def _check_range(image: Image.Image) -> None:
    is_int32 = image.mode == "I" and image.format == "TIFF"
    if is_int32 or (image.mode == "F" and (np.asarray(image) > 1).mean() > 0.1):
        raise UnreadableError("of 32-bit values whose white is not known; save 8 or 16 bits")


def decode_image(data: bytes, reduction: int = 1) -> NDArray[np.uint8]:
    """Decode a file to height × width × 3.

    `reduction` is a power of two that divides both sides. A reduced JPEG decodes much faster.
    """
    with opened(data) as image:
        if reduction > 1 and image.format in ("JPEG", "MPO"):
            width = image.width
            if drafted := image.draft(None, (width // reduction, image.height // reduction)):
                reduction //= round(width / drafted[1][2])
            pixels: NDArray[np.uint8] | None = None
        else:
            pixels = _decode_with_opencv(image, data)
        pixels = reduced(to_srgb(image) if pixels is None else pixels, reduction)
        return upright(pixels, orientation_of(image, data))


def decode_region(data: bytes, box: Box) -> NDArray[np.uint8]:
    """Return the pixels of `decode_image(data)` that lie inside the box.

    Only those are turned and converted, and a JPEG is decoded no further down than they reach.
    """
    with opened(data) as image:
        orientation, is_jpeg = orientation_of(image, data), image.format in ("JPEG", "MPO")
        stored = _stored_box(box, image.size, orientation)
        rows = min(stored[3] + _JPEG_BLOCK_ROWS, image.height)
    if not is_jpeg:
        return decode_image(data)[box[1] : box[3], box[0] : box[2]]
    with opened(_with_jpeg_height(data, rows)) as image:
        return upright(to_srgb(image.crop(stored)), orientation)


def _stored_box(box: Box, size: tuple[int, int], orientation: int) -> Box:
    """Return where a box of the upright image lies in the stored image, which has this size."""
    transpose, rows, columns = _UPRIGHT.get(orientation, _AS_STORED)
    (left, top, right, bottom), (width, height) = box, size[::-1] if transpose else size
    if columns < 0:
        left, right = width - right, width - left
    if rows < 0:
        top, bottom = height - bottom, height - top
    return (top, left, bottom, right) if transpose else (left, top, right, bottom)


def _with_jpeg_height(data: bytes, height: int) -> bytes:
    """Return a JPEG whose header gives this height, so that a decoder stops after that many rows.

    If other bytes lie between its segments, the file is returned as it is.
    """
    at = 2
    while data[at] == 0xFF and data[at + 1] in _JPEG_SEGMENTS:
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    if data[at] != 0xFF or data[at + 1] not in _JPEG_FRAME_HEADERS:
        return data
    view = memoryview(data)
    return b"".join([view[: at + 5], height.to_bytes(2), view[at + 7 :]])


def upright(pixels: NDArray[_Value], orientation: int) -> NDArray[_Value]:
    """Turn and mirror the pixels as an EXIF orientation asks."""
    transpose, rows, columns = _UPRIGHT.get(orientation, _AS_STORED)
    return np.ascontiguousarray((pixels.swapaxes(0, 1) if transpose else pixels)[::rows, ::columns])


def reduced(pixels: NDArray[np.uint8], reduction: int) -> NDArray[np.uint8]:
    """Shrink an image by averaging blocks of `reduction` × `reduction` pixels."""
    return np.asarray(Image.fromarray(pixels).reduce(reduction)) if reduction > 1 else pixels


def orientation_of(image: Image.Image, data: bytes) -> int:
    """Return the EXIF orientation, from 1 to 8."""
    if image.format == "PNG" and b"eXIf" not in data and b"Raw profile type exif" not in data:
        return 1  # Pillow would decode the whole file to look for it
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, struct.error):  # viewers show such a photo as it is stored
        return 1
    return int(value) if value in _UPRIGHT else 1


def _decode_with_opencv(image: Image.Image, data: bytes) -> NDArray[np.uint8] | None:
    """Decode an ordinary JPEG or PNG with OpenCV, which is faster. Return None for others."""
    if image.mode != "RGB" or image.has_transparency_data or _colour_transform(image):
        return None
    # libpng prints complaints about profiles.
    if image.format != "JPEG" and (image.format != "PNG" or "icc_profile" in image.info):
        return None
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    return None if pixels is None else np.asarray(pixels, np.uint8)


def to_srgb(image: Image.Image) -> NDArray[np.uint8]:
    """Convert an image of any mode and colour profile to 8-bit sRGB, over black."""
    transform = _colour_transform(image)
    alpha = None
    if image.mode.startswith(("I", "F")):  # `convert` would clip these to white
        white = 1 if image.mode == "F" else 65535
        grey = np.nan_to_num(np.asarray(image, np.float32) * (255 / white))
        image = Image.fromarray(np.rint(grey.clip(0, 255)).astype(np.uint8))
    elif image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
    if transform:
        image = transform.apply(image.convert(transform.input_mode))
    if image.mode != "RGB":
        image = image.convert("RGB")
    if alpha:
        image = Image.composite(image, Image.new("RGB", image.size), alpha)
    return np.asarray(image)


def _colour_transform(image: Image.Image) -> ImageCms.ImageCmsTransform | None:
    profile = image.info.get("icc_profile")
    mode = image.mode if image.mode in ("CMYK", "LAB") else Image.getmodebase(image.mode)
    return _transform_to_srgb(profile, "RGB" if mode == "P" else mode) if profile else None


@functools.lru_cache(maxsize=32)
def _transform_to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Build the transform, or return None if the profile is sRGB, broken or for another mode."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None
    if mode == "RGB":
        colours = np.ascontiguousarray(np.mgrid[:256:17, :256:17, :256:17].T, np.uint8)
        probe = colours.reshape(1, -1, 3)
        moved = np.asarray(transform.apply(Image.fromarray(probe)), np.int16) - probe
        if np.abs(moved).max() <= 1:
            return None
    return transform
