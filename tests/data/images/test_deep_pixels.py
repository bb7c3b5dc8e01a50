"""Pixels of over 8 bits, and the formats that came with input version 3."""

import json
import re

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from jaxgan.errors import UserError
from tests import runs
from tests.data.pictures import GREY, PHOTOS, in_training, pixels
from tests.data.samples import encode, open_source, write_files, write_records

# Each kind's suffix, type, black and white.
KINDS = [
    (".png", "uint16", 0, 4080),
    (".png", "uint16", 0, 255),
    (".tif", "uint16", 0, 1020),
    (".tif", "float32", 0, 255),
    (".tif", "float32", 200, 2750),
    (".tif", "float64", -1, 1),
    (".tif", "int16", -1000, 1550),
    (".tif", "int32", 0, 255),
]


def deep_files(images, suffix, dtype, black, white):
    values = (images[..., ::-1] * ((white - black) / 255) + black).astype(dtype)
    options = [cv2.IMWRITE_TIFF_COMPRESSION, 1] if suffix == ".tif" else []
    encoded = [cv2.imencode(suffix, each, options)[1].tobytes() for each in values]
    return {f"{number:02}{suffix}": content for number, content in enumerate(encoded)}


@pytest.mark.parametrize("images", [GREY, PHOTOS], ids=["grey", "colour"])
@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_the_range_is_asked_for_and_then_applied(tmp_path, images, kind):
    black, white = kind[2:]
    write_files(tmp_path, deep_files(images, *kind))
    with pytest.raises(UserError, match=f"pixels from {black} to {white}") as refusal:
        open_source(tmp_path)
    exact = open_source(tmp_path, pixel_range=f"{black}:{white}")
    np.testing.assert_array_equal(pixels(exact), images)
    suggested = re.search(r"pixel_range=(\S+)\.$", str(refusal.value))[1]
    np.testing.assert_allclose(pixels(open_source(tmp_path, pixel_range=suggested)), images, atol=1)


@pytest.mark.parametrize("images", [GREY, PHOTOS], ids=["grey", "colour"])
@pytest.mark.parametrize("kind", [(".png", "uint16", 0, 65535), (".tif", "float32", 0, 1)], ids=str)
def test_the_full_range_needs_no_setting(tmp_path, images, kind):
    write_files(tmp_path, deep_files(images, *kind))
    np.testing.assert_array_equal(pixels(open_source(tmp_path)), images)


def test_training_has_the_range_and_leaves_8_bit_files_alone(tmp_path):
    files = deep_files(GREY, *KINDS[0]) | {"00.png": encode(GREY[0, ..., 0], "TIFF")}
    write_files(tmp_path / "files", files)
    write_records(tmp_path / "a.tfrecord", [{"image": content} for content in files.values()])
    for name in ("files", "a.tfrecord"):
        source = open_source(tmp_path / name, pixel_range="0:4080")
        np.testing.assert_array_equal(in_training(source), GREY)


def test_a_narrow_range_clips_with_a_warning(tmp_path, caplog):
    write_files(tmp_path, deep_files(GREY, *KINDS[3]))
    found = pixels(open_source(tmp_path, pixel_range="0:85"))
    np.testing.assert_array_equal(found, GREY.clip(0, 85) * 3)
    assert "from 0 to 255. Those outside 0:85 are clipped" in caplog.text


def test_inspect_asks_too(tmp_path, capsys):
    write_files(tmp_path, deep_files(GREY, *KINDS[6]))
    assert runs.run_command("inspect", tmp_path) == 2
    assert "from -1000 to 1550" in capsys.readouterr().err
    assert runs.run_command("inspect", tmp_path, "--json", "--pixel_range", "-1000:1550") == 0
    assert json.loads(capsys.readouterr().out)["examples"] == 12


def test_a_tiff_with_separate_bands_is_refused(tmp_path):
    content = deep_files(PHOTOS, *KINDS[2])["00.tif"]
    tag = np.array([ExifTags.Base.PhotometricInterpretation, 3, 1, 0], "<u2").tobytes()
    write_files(tmp_path, {"a.tif": content.replace(tag + b"\2", tag + b"\1")})
    with pytest.raises(UserError, match="3 separate bands"):
        open_source(tmp_path, pixel_range="0:1020")


def test_heic_and_jpeg_2000_are_read(tmp_path):
    turned = Image.fromarray(PHOTOS[0])
    turned.getexif()[ExifTags.Base.Orientation] = 6
    heic = encode(PHOTOS[0], "HEIF", quality=95, exif=turned.getexif().tobytes())
    files = {"a.HEIC": heic, "b.jp2": encode(PHOTOS[1], "JPEG2000"), "c.png": encode(PHOTOS[2])}
    found = pixels(open_source(write_files(tmp_path, files), skip_bad_images=True))
    assert np.abs(found[0].astype(int) - ImageOps.exif_transpose(turned)).mean() < 6
    np.testing.assert_array_equal(found[1:], PHOTOS[1:3])
