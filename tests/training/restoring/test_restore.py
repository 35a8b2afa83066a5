import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps, PngImagePlugin
from torch import nn

from flaresynth.cli import main
from flaresynth.errors import InputError
from flaresynth.plugins.loading import load_plugins
from flaresynth.plugins.registry import forget_modules
from flaresynth.sources.images import decode_image
from flaresynth.sources.ownership.marks import read_mark
from flaresynth.training.checkpoints import Provenance, save_checkpoint
from flaresynth.training.networks import NetworkSettings, build_network
from flaresynth.training.restoring import restore, restore_pixels
from flaresynth.training.restoring.inference import apply_maps


def shaken(name, afm="off"):
    torch.manual_seed(0)
    network = build_network(NetworkSettings(name=name, width=4, afm=afm))
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    return network


def noise(height, width, low=0, high=256):
    return np.random.default_rng(0).integers(low, high, (height, width, 3), np.uint8)


def write(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def read(path):
    with Image.open(path) as image:
        return np.asarray(image)


def files_in(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def checkpoint_of(network, folder):
    save_checkpoint(
        folder / "model.safetensors", network.state_dict(), network.settings, Provenance()
    )
    return folder


@pytest.fixture(scope="module")
def identity(tmp_path_factory):
    """An untrained `lite` changes nothing."""
    return checkpoint_of(build_network(NetworkSettings(width=2)), tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def darkening(tmp_path_factory):
    """This `lite` lowers every value by 0.2, which is 51 levels."""
    network = build_network(NetworkSettings(width=2))
    nn.init.ones_(network.backbone.predict_maps.head.bias)
    return checkpoint_of(network, tmp_path_factory.mktemp("darkening"))


def command(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


def test_files_hold_what_restore_pixels_gives(tmp_path):
    network, pixels = shaken("unet", "learned"), noise(50, 70)
    source = write(tmp_path / "in" / "night.png", pixels)
    result = command(
        *("restore", "--checkpoint", checkpoint_of(network, tmp_path), source, "--json"),
        *("--out", tmp_path / "out", "--flare-out", tmp_path / "flare", "--device", "cpu"),
        *("--side-by-side-out", tmp_path / "pairs"),
    )
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout)["results"] == {str(source): str(tmp_path / "out/night.png")}
    clean, flare = restore_pixels(network, pixels, flare=True)
    assert files_in(tmp_path / "out") == ["night.png"]
    np.testing.assert_array_equal(read(tmp_path / "out/night.png"), clean)
    np.testing.assert_array_equal(read(tmp_path / "flare/night.png"), flare)
    np.testing.assert_array_equal(read(tmp_path / "pairs/night.png"), np.hstack([pixels, clean]))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_results_are_upright_and_marked_as_srgb(tmp_path, identity, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    source = write(tmp_path / "a.webp", noise(10, 20), exif=exif, lossless=True)
    restore(identity, source, tmp_path / "out")
    with Image.open(source) as original, Image.open(tmp_path / "out/a.png") as result:
        np.testing.assert_array_equal(result, ImageOps.exif_transpose(original))
        assert not result.getexif()
        assert "srgb" in result.info


def test_a_colour_profile_is_applied(tmp_path, identity):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"temp").replace(b"bXYZ", b"rXYZ").replace(b"temp", b"bXYZ")
    source = write(tmp_path / "a.png", noise(8, 8), icc_profile=swapped)
    restore(identity, source, tmp_path / "out")
    np.testing.assert_allclose(read(tmp_path / "out/a.png"), noise(8, 8)[..., ::-1] * 1.0, atol=1)


@pytest.mark.parametrize(
    ("files", "given", "expected"),
    [
        (["d/a.bmp", "d/e/a.bmp", "d/é 1.2.tif"], ["d"], ["a.png", "e/a.png", "é 1.2.png"]),
        (["d/a.bmp", "d/A.png", "d/b.bmp"], ["d"], ["a.bmp.png", "A.png.png", "b.png"]),
        (["d/a.bmp", "e/b.bmp"], ["d", "e", "d/a.bmp"], ["a.png", "b.png"]),
        (["d/a.bmp", "d/b.bmp", "e/a.bmp"], ["d", "e/../e"], ["d/a.png", "d/b.png", "e/a.png"]),
        (["1/d/a.bmp", "2/d/a.bmp"], ["1/d", "2/d"], ["d/a.bmp.png", "d/a.bmp-2.png"]),
    ],
)
def test_every_input_gets_a_result_of_its_own(tmp_path, identity, files, given, expected):
    for level, name in enumerate(files):
        write(tmp_path / name, np.full((4, 4, 3), level, np.uint8))
    restore(identity, [tmp_path / name for name in given], tmp_path / "out")
    assert files_in(tmp_path / "out") == sorted(expected)
    assert [read(tmp_path / "out" / name).max() for name in expected] == list(range(len(files)))


@pytest.mark.parametrize("out", [".", "restored"])
def test_running_again_replaces_results_and_does_not_restore_them(
    tmp_path, identity, darkening, out
):
    write(tmp_path / "a.bmp", np.full((4, 4, 3), 10, np.uint8))
    for checkpoint in (identity, darkening):
        restore(checkpoint, tmp_path, tmp_path / out)
    assert len(files_in(tmp_path)) == 2
    assert read(tmp_path / out / "a.png").max() == 0


def test_no_input_and_no_other_original_is_overwritten(tmp_path, identity):
    for name in ("in/0.bmp", "in/a.png", "in/sub/a.png", "truth/a.png"):
        write(tmp_path / name, noise(4, 4))
    restore(identity, tmp_path / "in/a.png", tmp_path / "earlier")
    before = {name: (tmp_path / name).read_bytes() for name in files_in(tmp_path)}
    for given, folders, reason in [
        ("in", {"out": "in"}, "a.png is an input"),
        ("in", {"out": "truth/../in"}, "a.png is an input"),
        ("in", {"out": "in/sub"}, "a.png is an input"),
        ("in", {"out": "new", "flare_out": "in"}, "a.png is an input"),
        ("earlier/a.png", {"out": "earlier"}, "a.png is an input"),
        ("earlier", {"out": "earlier"}, "only earlier results"),
        ("in", {"out": "truth"}, "a.png exists, and flaresynth did not write it"),
        ("in", {"out": "new", "side_by_side_out": "new"}, "their own folder"),
        ("in", {"out": "in/0.bmp"}, "is a file"),
    ]:
        with pytest.raises(InputError, match=reason):
            restore(identity, tmp_path / given, **{k: tmp_path / v for k, v in folders.items()})
    assert {name: (tmp_path / name).read_bytes() for name in files_in(tmp_path)} == before


def test_unreadable_files_are_named_and_the_rest_are_restored(tmp_path, identity):
    whole = write(tmp_path / "in/whole.jpg", noise(64, 64)).read_bytes()
    (tmp_path / "in/cut.jpg").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "in/empty.png").touch()
    (tmp_path / "in/notes.txt").write_text("not an image")
    result = command(
        "restore", "--checkpoint", identity, tmp_path / "in", "--out", tmp_path / "out", "--json"
    )
    assert result.exit_code == 2
    assert [Path(path).name for path in json.loads(result.stdout)["unreadable"]] == [
        "cut.jpg",
        "empty.png",
    ]
    assert "cut.jpg: cut off" in result.stderr
    assert "notes.txt" in result.stderr
    assert files_in(tmp_path / "out") == ["whole.png"]


def test_mistakes_in_the_command_get_one_message(tmp_path, identity, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "photos/a.png", noise(4, 4))
    (tmp_path / "nothing").mkdir()
    for arguments, reason in [
        (["photo"], "does not exist. Did you mean 'photos'?"),
        (["nothing"], "has no images"),
        (["photos", "--device", "cuda"], "no such device"),
        (["photos", "--checkpoint", "photos/a.png"], "is not a checkpoint"),
    ]:
        checkpoint = [] if "--checkpoint" in arguments else ["--checkpoint", identity]
        result = command("restore", *checkpoint, "--out", "out", *arguments)
        assert (result.exit_code, reason in result.stderr) == (2, True), result.output
    assert not (tmp_path / "out").exists()


def test_real_files_of_every_format_are_restored(tmp_path, identity, real_data):
    formats = real_data / "formats"
    result = restore(identity, formats, tmp_path)
    assert len(result.results) == len(files_in(formats)) == len(files_in(tmp_path))
    upright, *turned = (read(path) for path in sorted((tmp_path / "orientation").iterdir()))
    assert all(np.abs(image - upright.astype(int)).mean() < 5 for image in turned)
    assert [Path(path).name for path in result.lost_frames] == ["sugarshack.mpo"]
    for source, restored in result.results.items():
        before, after = (decode_image(Path(path).read_bytes()) for path in (source, restored))
        assert np.abs(before - after.astype(int)).max() <= 2, source
    with Image.open(tmp_path / "other/IMG_5195.png") as photo:
        assert photo.getexif()[ExifTags.Base.Make] == "Apple"


def test_a_second_cards_photo_never_replaces_the_result_of_the_first(tmp_path, identity):
    card, out = tmp_path / "card", tmp_path / "out"
    write(card / "IMG_0001.bmp", noise(4, 4))
    restore(identity, card, out)
    card.rename(tmp_path / "copy")
    write(card / "IMG_0000.bmp", noise(5, 5))
    write(card / "IMG_0001.bmp", noise(6, 6))
    with pytest.raises(InputError, match=r"IMG_0001\.png was made from another file"):
        restore(identity, card, out)
    assert files_in(out) == ["IMG_0001.png"]
    np.testing.assert_array_equal(read(out / "IMG_0001.png"), noise(4, 4))
    assert restore(identity, tmp_path / "copy", out).reused == 1


def test_a_retouched_result_and_another_kind_of_result_are_kept(tmp_path, identity):
    photo = write(tmp_path / "a.bmp", noise(4, 4))
    restore(identity, photo, tmp_path / "out", flare_out=tmp_path / "flare")
    with pytest.raises(InputError, match="another kind"):
        restore(identity, photo, tmp_path / "flare")
    with Image.open(tmp_path / "out/a.png") as result:
        text = PngImagePlugin.PngInfo()
        text.add_text("flaresynth", result.info["flaresynth"])  # editors keep text chunks
    write(tmp_path / "out/a.png", 255 - noise(4, 4), pnginfo=text)
    with pytest.raises(InputError, match="has been edited"):
        restore(identity, photo, tmp_path / "out")


def test_results_and_json_say_how_they_were_made(tmp_path, identity):
    photo = write(tmp_path / "a.bmp", noise(4, 4))
    result = command(
        *("restore", "--checkpoint", identity, photo, "--out", tmp_path / "out", "--json"),
        *("--blend-lights", "--working-size", 100),
    )
    made, data = json.loads(result.stdout)["made_with"], (tmp_path / "out/a.png").read_bytes()
    assert read_mark(data).details == made
    assert made["checkpoint"] == identity.name
    assert (made["blend_lights"], made["working_size"]) == (True, 100)
    assert {"name": "lite", "width": 2}.items() <= made["network"].items()
    assert identity.parent.name.encode() not in data


def test_an_interrupted_run_continues(tmp_path, darkening, monkeypatch):
    for level in range(4):
        write(tmp_path / f"in/{level}.bmp", np.full((4, 4, 3), 100 + level, np.uint8))

    def interrupted(network, pixels, *arguments, **options):
        if pixels.max() >= 102:
            raise KeyboardInterrupt
        return apply_maps(network, pixels, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("flaresynth.training.restoring.photo.apply_maps", interrupted)
        restore(darkening, tmp_path / "in", tmp_path / "out")
    result = restore(darkening, tmp_path / "in", tmp_path / "out")
    assert result.reused == 2
    assert [read(path).max() for path in result.results.values()] == [49, 50, 51, 52]


def test_a_result_is_made_again_if_anything_that_decides_it_differs(tmp_path, identity, darkening):
    photo, file = write(tmp_path / "a.bmp", noise(4, 4)), tmp_path / "model.safetensors"

    def reused(checkpoint, **options):
        file.write_bytes((checkpoint / file.name).read_bytes())
        return restore(file, photo, tmp_path / "out", **options).reused

    changes = [{"blend_lights": True}, {"working_size": 2}, {"strength": 0.5}]
    for change in (*changes, {"flare_out": tmp_path / "flare"}):
        reused(identity)
        assert [reused(identity, **change), reused(identity, **change)] == [0, 1]
    assert [reused(identity, working_size=512), reused(darkening)] == [1, 0]


def test_a_result_is_made_again_after_its_networks_source_is_edited(tmp_path):
    photo, plugin = write(tmp_path / "a.bmp", noise(4, 4, high=200)), tmp_path / "lifting.py"
    for levels in (10, 20):
        plugin.write_text(
            "import flaresynth, torch\n"
            "class Module(torch.nn.PReLU):\n"
            f"    def forward(self, image): return image + {levels} / 255\n"
            "class Lifting(flaresynth.Network):\n"
            "    name = 'lifting'\n"
            "    def build(self): return Module()\n"
        )
        if levels == 10:
            load_plugins(plugin)
            checkpoint_of(build_network(NetworkSettings(name="lifting")), tmp_path)
        arguments = ["--checkpoint", tmp_path, "--plugin", plugin, "--out", tmp_path / "out"]
        result = command("restore", photo, *arguments)
        assert ("has changed" in result.stderr) == (levels == 20)
        np.testing.assert_array_equal(read(tmp_path / "out/a.png"), read(photo) + levels)
    forget_modules(["lifting"])


def test_our_own_results_are_inputs_only_if_they_are_named(tmp_path, identity):
    photos = write(tmp_path / "photos/a.bmp", noise(4, 4)).parent
    restore(identity, photos, photos / "first", side_by_side_out=photos / "pairs")
    restore(identity, photos, tmp_path / "second")
    restore(identity, photos / "first", tmp_path / "twice")
    assert files_in(tmp_path / "second") == files_in(tmp_path / "twice") == ["a.png"]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_result_keeps_transparency_and_depth(tmp_path, darkening, dtype):
    white = np.iinfo(dtype).max
    values = np.random.default_rng(0).integers(white // 4, white, (6, 9, 4), dtype)
    values[0, :, 3] = 0
    cv2.imwrite(str(tmp_path / "a.png"), values)
    restore(darkening, tmp_path / "a.png", tmp_path / "out", side_by_side_out=tmp_path / "both")
    expected = values.copy()
    expected[1:, :, :3] -= white // 5
    for folder, picture in [("out", expected), ("both", np.hstack([values, expected]))]:
        found = cv2.imread(str(tmp_path / folder / "a.png"), cv2.IMREAD_UNCHANGED)
        np.testing.assert_array_equal(found, picture, strict=True)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "avif", "heic"])
def test_a_result_keeps_exif_and_is_not_turned_twice(tmp_path, identity, suffix, capsys):
    tags, exif = ExifTags.Base, Image.Exif()
    exif.update({tags.Orientation: 6, tags.Model: "Night 1"})
    exif[ExifTags.IFD.Exif] = {tags.DateTimeOriginal: "2020:01:02 03:04:05"}
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    photo = write(tmp_path / f"a.{suffix}", noise(16, 32), exif=exif.tobytes())
    restore(identity, photo, tmp_path / "out", progress=True)
    assert "GPS data of 1 photo is kept" in capsys.readouterr().err
    with Image.open(tmp_path / "out/a.png") as result:
        assert ImageOps.exif_transpose(result).size == result.size == (16, 32)
        kept = result.getexif()
    assert kept[tags.Model] == "Night 1"
    assert not {tags.Orientation, tags.StripOffsets} & kept.keys()
    shot = kept.get_ifd(ExifTags.IFD.Exif)
    assert (shot[tags.DateTimeOriginal], shot[tags.ExifImageWidth]) == ("2020:01:02 03:04:05", 16)
    assert kept.get_ifd(ExifTags.IFD.GPSInfo) == {ExifTags.GPS.GPSLatitudeRef: "N"}


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "tif"])
def test_lost_frames_are_named_on_every_run(tmp_path, identity, suffix):
    later = [Image.new("RGB", (8, 8), colour) for colour in ("red", "blue")]
    photo = write(tmp_path / f"a.{suffix}", noise(8, 8), save_all=True, append_images=later)
    for _ in range(2):
        arguments = ["--checkpoint", identity, "--out", tmp_path / "out", "--json"]
        result = command("restore", photo, *arguments)
        assert json.loads(result.stdout)["lost_frames"] == {str(photo): 2}
        assert "has 3 frames" in result.stderr


@pytest.mark.parametrize(
    ("strength", "levels"), [(0, [30, 200]), (1 / 3, [20, 183]), (1, [0, 149])]
)
def test_strength_goes_part_of_the_way_to_the_full_result(tmp_path, darkening, strength, levels):
    photo = write(tmp_path / "a.bmp", np.uint8([[30, 200]]))
    arguments = ["--checkpoint", darkening, "--out", tmp_path / "out", "--strength", strength]
    assert command("restore", photo, *arguments).exit_code == 0
    assert read(tmp_path / "out/a.png")[0, :, 0].tolist() == levels


@pytest.mark.parametrize(
    ("key", "value"),
    [("strength", 70), ("strength", np.nan), ("jpeg", True), ("jpeg", 0.9), ("workers", 0)],
)
def test_an_option_outside_its_range_is_refused(tmp_path, identity, key, value):
    with pytest.raises(InputError, match=f"{key} must be"):
        restore(identity, tmp_path, tmp_path / "out", **{key: value})


def test_jpeg_results_keep_exif_and_are_known_as_ours(tmp_path, darkening):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Model: "Night 1"})
    photos = write(tmp_path / "a.jpg", np.full((16, 32, 3), (250, 150, 90), "u1"), exif=exif).parent
    arguments = ["restore", photos, "--checkpoint", darkening, "--json", "--jpeg"]
    outputs = ["--out", photos / "out", "--side-by-side-out", photos / "both"]
    runs = [command(*arguments, quality, *outputs) for quality in (50, 95, 95)]
    assert [json.loads(run.stdout)["reused"] for run in runs] == [0, 0, 1]
    assert files_in(photos) == ["a.jpg", "both/a.jpg", "out/a.jpg"]
    with Image.open(photos / "out/a.jpg") as result:
        assert (result.format, dict(result.getexif())) == ("JPEG", {ExifTags.Base.Model: "Night 1"})
        np.testing.assert_allclose(result, np.full((32, 16, 3), (199, 99, 39)), atol=2)
    assert "a.jpg is an input" in command(*arguments, 95, "--out", photos).stderr


def test_what_jpeg_cannot_hold_is_named(tmp_path, identity, capsys):
    exif = Image.Exif()
    exif[ExifTags.Base.ImageDescription] = "a" * 70_000
    write(tmp_path / "in/wordy.png", noise(4, 4), exif=exif)
    write(tmp_path / "in/glass.png", np.full((8, 8, 4), (200, 100, 50, 128), np.uint8))
    write(tmp_path / "in/long.png", noise(1, 65_501))
    result = restore(identity, tmp_path / "in", tmp_path / "out", jpeg=100)
    assert files_in(tmp_path / "out") == ["glass.jpg", "wordy.jpg"]
    assert list(result.unreadable.values()) == ["too large for JPEG; leave out --jpeg"]
    np.testing.assert_allclose(read(tmp_path / "out/glass.jpg")[4, 4], [100, 50, 25], atol=2)
    printed = capsys.readouterr().err
    assert "wordy.png is too long for JPEG" in printed and "glass.png is put on black" in printed


@pytest.mark.parametrize("name", ["lite", "unet"])
def test_results_do_not_depend_on_the_number_of_workers(tmp_path, name, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    checkpoint, before = checkpoint_of(shaken(name), tmp_path), torch.get_num_threads()
    for number in range(7):
        write(tmp_path / f"in/{number}.png", noise(200, 170 + number % 3, high=250 - number))
    torch.set_num_threads(2)
    try:
        runs = [restore(checkpoint, tmp_path / "in", tmp_path / str(n), workers=n) for n in (1, 4)]
        assert torch.get_num_threads() == 2 and ImageFile.LOAD_TRUNCATED_IMAGES
    finally:
        torch.set_num_threads(before)
    one, four = ([(k, Path(v).read_bytes()) for k, v in run.results.items()] for run in runs)
    assert len(one) == 7 and one == four
