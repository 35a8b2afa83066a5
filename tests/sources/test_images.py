import io
import os
import shutil
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFile, ImageOps
from world import arrays, cli, flare_and_light, flip_bit, photo, save

import flaresynth
from flaresynth import InputError
from flaresynth.sources.images import check_image, decode_image, decode_region

PICTURE = photo(0, 48, 32)
GREY = PICTURE[..., :1].repeat(3, axis=2)
NO_DEPTH = {"lights.count": 1}


def encoded(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def error(data, expected):
    decoded = decode_image(data)
    assert check_image(data) == decoded.shape[1::-1] == expected.shape[1::-1]
    return np.abs(decoded.astype(float) - expected).mean()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation(format, orientation):
    image = Image.fromarray(PICTURE)
    image.getexif()[0x0112] = orientation
    data = encoded(
        image, format, exif=image.getexif().tobytes(), quality=95 if format != "TIFF" else None
    )
    assert error(data, np.asarray(ImageOps.exif_transpose(image))) < 8


@pytest.mark.parametrize(
    ("image", "format", "expected"),
    [
        (Image.fromarray(GREY[..., 0]), "JPEG", GREY),
        (Image.fromarray(GREY[..., 0] * np.uint16(257)), "PNG", GREY),
        (Image.fromarray(GREY[..., 0] * np.uint16(257)), "TIFF", GREY),
        (Image.fromarray(GREY[..., 0] / np.float32(255)), "TIFF", GREY),
        (Image.fromarray(GREY).quantize(method=Image.Quantize.MEDIANCUT), "PNG", GREY),
        (Image.fromarray(PICTURE).convert("CMYK"), "JPEG", PICTURE),
        (Image.fromarray(np.dstack([PICTURE, GREY[..., 0]])), "PNG", PICTURE * (GREY / 255)),
        (Image.fromarray(PICTURE), "BMP", PICTURE),
    ],
)
def test_colour_modes(image, format, expected):
    assert error(encoded(image, format), expected) < (4 if format == "JPEG" else 0.5)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("exif", [b"Exif\0\0not a TIFF header", b"Exif\0\0II*\0\x08"])
def test_a_malformed_exif_block_spoils_no_photo(format, exif):
    data = encoded(Image.fromarray(PICTURE), format, exif=exif, dpi=(72, 72), quality=95)
    assert error(data, PICTURE) < 8


def test_real_files_in_every_format(real_data):
    def read(name):
        return (real_data / "formats" / name).read_bytes()

    upright = decode_image(read("orientation/Landscape_1.jpg"))
    assert all(error(read(f"orientation/Landscape_{n}.jpg"), upright) < 5 for n in (3, 6, 8))
    rgb = decode_image(read("other/pil_sample_rgb.jpg"))
    assert error(read("other/pil_sample_cmyk.jpg"), rgb) < 8
    # Its profile swaps the primaries.
    swapped = read("other/rgb-to-gbr-test.jpg")
    stored = np.asarray(Image.open(io.BytesIO(swapped)))
    assert (
        min(error(swapped, np.roll(stored, n, axis=2)) for n in (1, 2)) < error(swapped, stored) / 3
    )
    for path in (real_data / "formats/png").glob("basn*"):
        interlaced = read(f"png/{path.name.replace('basn', 'basi')}")
        assert error(interlaced, decode_image(path.read_bytes())) == 0
        assert 20 < decode_image(interlaced).mean() < 235


def test_real_files_serve_as_photos(real_data, tmp_path):
    folder = real_data / "formats"
    count = sum(path.is_file() for path in folder.rglob("*"))
    result = flaresynth.build(
        "flare7kpp",
        tmp_path / "out",
        backgrounds=folder,
        samples=4 * count,
        overrides={"size": 64, "flares.generate": 1},
    )
    assert len(set(arrays(result)["background"])) == count and not flaresynth.verify(result)


def test_clutter_links_copies_and_odd_names_change_nothing(own_world, tmp_path):
    clean = own_world.build(tmp_path / "clean", {**NO_DEPTH, "splits.val": 3})
    photos = own_world.root / "photos"
    for name in (".DS_Store", "._1.jpg", "__MACOSX/1.jpg", "notes.txt", "Thumbs.db"):
        (photos / name).parent.mkdir(exist_ok=True)
        (photos / name).write_text("not an image")
    for number, path in enumerate(list(photos.glob("[0-9].jpg"))):
        shutil.copy(path, photos / f"copy of 夜 [{number}].JPEG")
    if sys.platform == "linux":
        (photos / "1.jpg").rename(photos / os.fsdecode(b"latin-\xe9.jpg"))
        (photos / "copy of 夜 [0].JPEG").rename(photos / os.fsdecode(b"\xe9.jpg"))
        (photos / "sub/3.jpg").rename(photos / os.fsdecode(b"sub/\xff.jpg"))
    if sys.platform != "win32":
        (photos / "sub").rename(tmp_path / "elsewhere")
        (photos / "link").symlink_to(tmp_path / "elsewhere")
        (photos / "loop").symlink_to(photos)
    cluttered = own_world.build(tmp_path / "cluttered", {**NO_DEPTH, "splits.val": 3})
    assert (cluttered.id, cluttered.digest) == (clean.id, clean.digest)
    assert cli("info", cluttered.path).exit_code == 0


@pytest.mark.parametrize("fit", ["crop", "resize"])
@pytest.mark.parametrize("size", [(1, 1), (1, 300), (4000, 2)])
def test_tiny_and_thin_photos(size, fit):
    flat = np.full((size[1], size[0], 3), 90, np.uint8)
    settings = {"size": [40, 30], "backgrounds": {"fit": fit, "noise": 0, "gain": 1}}
    item = flaresynth.compose(flat, flat * 0, overrides=settings, dtype="uint8")
    assert item["input"].shape == (3, 30, 40) and (item["input"] == 90).all()


def test_a_200_megapixel_photo(world, tmp_path):
    Image.new("RGB", (16320, 12240), (90, 90, 90)).save(tmp_path / "huge.jpg")
    settings = {**NO_DEPTH, "backgrounds": {"fit": "resize", "noise": 0, "gain": 1}}
    assert world.stream(settings, backgrounds=tmp_path)[0]["target"].min() == 90


@pytest.mark.parametrize("shape", [(752, 1008), (300, 2000), (1, 1)])
def test_non_square_flares_stay_round(shape):
    flare, light = flare_and_light(0, shape[1], shape[0])
    settings = {**NO_DEPTH, "flares": {"shift": 0, "shear": 0}, "backgrounds.noise": 0}
    for given in (light, None):
        item = flaresynth.compose(PICTURE * 0, flare, light=given, overrides=settings)
        lit = item["target"][0] > 0.5
        assert abs(lit.any(0).sum() - lit.any(1).sum()) <= 3 and lit.any() == (shape != (1, 1))


def test_all_unreadable_files_are_listed_at_once_or_skipped(own_world, tmp_path, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    jpeg = encoded(image, "JPEG")
    bad = {f"cut.{f.lower()}": encoded(image, f)[:-600] for f in ("JPEG", "PNG", "WEBP", "TIFF")}
    bad |= {"empty.jpg": b"", "page.jpg": b"<html>", "zeros.jpg": jpeg[:-600] + bytes(600)}
    bad["closed.jpg"] = jpeg[:-600] + b"\xff\xd9"
    bad["levels.tif"] = encoded(image.convert("F"), "TIFF")
    (own_world.root / "photos/padded.jpg").write_bytes(jpeg[:-2] + bytes(40) + jpeg[-2:])
    for name, data in bad.items():
        (own_world.root / "photos" / name).write_bytes(data)
    flip_bit(own_world.root / "flares/Flare7K/Scattering_Flare/Light_Source/000002.png")
    with pytest.raises(InputError, match="10 files cannot be used") as refusal:
        own_world.build(tmp_path / "out", NO_DEPTH)
    assert all(name in str(refusal.value) for name in [*bad, "000002.png"])
    assert not (tmp_path / "out").exists()
    result = own_world.build(tmp_path / "out", {**NO_DEPTH, "skip_unreadable": True})
    inputs = flaresynth.open_dataset(result).manifest.inputs
    assert {file.path.split("/")[-1] for file in inputs.skipped} == {*bad, "000002.png"}
    assert (len(inputs.backgrounds), len(inputs.flares)) == (9, 4)


def test_a_photo_that_changes_under_a_stream_is_named(own_world):
    samples = own_world.stream()
    path = samples.record(0)["background_path"]
    save(own_world.root / "photos" / path, photo(50))
    with pytest.raises(InputError, match=f"{path} has changed"):
        samples[0]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a working RLIMIT_DATA")
@pytest.mark.parametrize("case", ["pixels", "depth", "size", "recipe", "manifest"])
def test_input_past_a_limit_is_refused_under_a_memory_cap(own_world, tmp_path, case):
    import resource

    command = ["build", "--recipe", own_world.recipe, "--workers", "1"]
    if case == "pixels":
        png = bytearray(encoded(Image.new("RGB", (1, 1)), "PNG"))
        png[16:24] = struct.pack(">II", 20_000, 20_000)
        png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
        (own_world.root / "photos/1.jpg").write_bytes(png)
    elif case == "depth":
        (own_world.root / "depth/1.png").unlink()
        with (own_world.root / "depth/1.npy").open("wb") as file:
            header = {"descr": "<f8", "fortran_order": False, "shape": (10**5, 10**5)}
            np.lib.format.write_array_header_1_0(file, header)
    elif case == "size":
        command += ["--set", "size=50000"]
    else:
        huge = own_world.recipe if case == "recipe" else tmp_path / "manifest.json"
        with huge.open("wb") as file:
            file.truncate(2**32)
        command = command if case == "recipe" else ["reproduce", huge]
    result = subprocess.run(
        [sys.executable, "-m", "flaresynth", *command, "--out", tmp_path / "out"],
        capture_output=True,
        text=True,
        env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)),
    )
    limit = {"pixels": "256 megapixels", "depth": "256,000,000", "size": "8192"}.get(case, "may be")
    assert result.returncode == 2 and limit in result.stderr, result.stderr


@pytest.mark.parametrize(
    ("dtype", "planes", "problem"),
    [(np.uint16, "separate", "per-channel order"), (np.float32, "contig", "RGB floats")],
)
def test_a_tiff_that_pillow_cannot_read_is_named(dtype, planes, problem):
    file = io.BytesIO()
    tifffile.imwrite(file, np.ones((3, 3, 3), dtype), photometric="rgb", planarconfig=planes)
    with pytest.raises(InputError, match=problem):
        decode_image(file.getvalue())


def test_an_8_bit_tiff_may_store_its_channels_apart():
    file, pixels = io.BytesIO(), photo(0)
    tifffile.imwrite(file, pixels.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    assert (decode_image(file.getvalue()) == pixels).all()


def assert_regions_match_the_whole(data, count):
    whole, random = decode_image(data), np.random.default_rng(len(data))
    height, width = whole.shape[:2]
    for _ in range(count):
        (left, right), (top, bottom) = (
            sorted(random.choice(side + 1, 2, replace=False).tolist()) for side in (width, height)
        )
        region = decode_region(data, (left, top, right, bottom))
        assert np.array_equal(region, whole[top:bottom, left:right])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    "format, options",
    [
        ("JPEG", {}),
        ("JPEG", {"subsampling": 0}),
        ("JPEG", {"subsampling": 1, "restart_marker_rows": 1}),
        ("JPEG", {"progressive": True}),
        ("JPEG", {"progressive": True, "restart_marker_blocks": 3}),
        ("PNG", {}),
    ],
)
def test_a_region_has_the_pixels_of_the_whole_image(format, options, orientation):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (203, 131, 3), np.uint8))
    image.getexif()[0x0112] = orientation
    assert_regions_match_the_whole(encoded(image, format, exif=image.getexif(), **options), 8)


def test_regions_of_real_files_have_the_pixels_of_the_whole_image(real_data):
    for folder in ("formats/other", "formats/orientation"):
        for path in (real_data / folder).iterdir():
            if path.suffix in (".jpg", ".mpo"):
                assert_regions_match_the_whole(path.read_bytes(), 3)


def test_a_region_is_read_from_a_jpeg_with_padding_between_its_segments():
    data = encoded(Image.fromarray(photo(0, 96, 160)), "JPEG")
    assert_regions_match_the_whole(data.replace(b"\xff\xc0", b"\xff\xff\xc0", 1), 4)


def test_a_jpeg_is_decoded_no_further_down_than_the_region():
    data = encoded(Image.fromarray(photo(0, 96, 640)), "JPEG")
    region = decode_region(data[: len(data) // 2], (8, 8, 40, 40))
    assert np.array_equal(region, decode_image(data)[8:40, 8:40])
