"""Every image gives the picture that a viewer shows."""

import pathlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from jaxgan.data.images import quick_jpeg
from jaxgan.data.images.boxes import central_box
from jaxgan.data.images.decoding import BadImage
from jaxgan.data.images.resizing import Preprocess, tfgan_resize
from tests.data import samples

GOLDEN = pathlib.Path(__file__).parents[2] / "golden" / "preprocess.npz"
COLOURS = np.random.RandomState(0).randint(256, size=(3, 4, 3), dtype=np.uint8)
SCENE = Image.fromarray(COLOURS).resize((240, 180), Image.Resampling.BICUBIC)
GREY = SCENE.convert("L")


def distance(content, shown, size=64):
    expected = ImageOps.fit(shown.convert("RGB"), (size, size), Image.Resampling.LANCZOS)
    return np.abs(Preprocess(size, 3)(content).astype(int) - expected).mean()


@pytest.mark.parametrize("number", range(3))
def test_tfgan_resizing_matches_the_original(number):
    golden = np.load(GOLDEN)
    image, expected = golden[f"in/image_{number}"], golden[f"out/image_{number}"]
    exact = tfgan_resize(image, central_box(image.shape[:2], like=(1, 1)), (128, 128))
    np.testing.assert_allclose(exact * (2 / 255) - 1, expected, atol=3e-4)
    as_bytes = Preprocess(128, 3, "tfgan")(samples.encode(image))
    np.testing.assert_allclose(as_bytes * (2 / 255) - 1, expected, atol=1 / 255 + 3e-4)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("side", [250, 375, 500, 900])
def test_detail_too_fine_for_the_size_turns_grey(kind, side):
    stripes = 127.5 + 127.5 * np.cos(2 * np.pi * np.arange(side) * 120 / side)
    content = samples.encode(np.tile(stripes.astype(np.uint8), (side, 1)), kind, quality=95)
    assert Preprocess(128, 3)(content).std() < 0.3 * stripes.std()
    assert Preprocess(128, 3, "tfgan")(content).std() > 0.6 * stripes.std()


@pytest.mark.parametrize(
    ("image", "kind", "options"),
    [
        (SCENE, "JPEG", {}),
        (SCENE, "JPEG", {"progressive": True}),
        (SCENE, "JPEG", {"keep_rgb": True}),
        (SCENE.convert("CMYK"), "JPEG", {}),
        (GREY, "JPEG", {}),
        (GREY.convert("LA"), "PNG", {}),
        (SCENE.quantize(), "PNG", {}),
        (SCENE, "WEBP", {}),
        (SCENE, "BMP", {}),
        (SCENE, "GIF", {"save_all": True, "append_images": [ImageOps.invert(SCENE)]}),
        (SCENE, "TIFF", {"compression": "tiff_lzw"}),
        (SCENE.convert("CMYK"), "TIFF", {}),
    ],
)
def test_formats(image, kind, options):
    assert distance(samples.encode(image, kind, **options), image) < 3


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_16_bit_grey_is_scaled(kind):
    assert distance(samples.encode(np.asarray(GREY, np.uint16) * 257, kind), GREY) < 1


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation(kind, orientation):
    stored = SCENE.copy()
    stored.getexif()[ExifTags.Base.Orientation] = orientation
    content = samples.encode(SCENE, kind, exif=stored.getexif())
    assert distance(content, ImageOps.exif_transpose(stored)) < 3


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "GIF", "TIFF"])
def test_what_is_transparent_is_white(kind):
    pixels = np.zeros((8, 8, 4), np.uint8)
    pixels[:, 4:, 3] = 255
    shown = samples.AS_STORED(samples.encode(pixels, kind, lossless=True))
    assert (shown[:, :4] == 255).all()
    assert (shown[:, 4:] == 0).all()


@given(st.integers(20, 400), st.integers(20, 400), st.integers(8, 64), st.booleans())
def test_the_quick_and_the_general_decoder_agree(width, height, size, with_exif):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: 1} if with_exif else {})
    ramp = Image.fromarray(COLOURS[:2, :2]).resize((width, height), Image.Resampling.BILINEAR)
    content = samples.encode(ramp, "JPEG", quality=95, **{"exif": exif} if with_exif else {})
    assert distance(content, ramp, size) < 6


def test_an_imagenet_sized_jpeg_takes_the_shortcut():
    content = samples.encode(SCENE.resize((500, 375)), "JPEG")
    quick = quick_jpeg.central_crop(content, (128, 128))
    np.testing.assert_array_equal(Preprocess(128, 3)(content), quick)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "GIF"])
def test_a_cut_off_image_is_refused(kind):
    content = samples.encode(SCENE, kind)
    with pytest.raises(BadImage, match="damaged"):
        Preprocess(64, 3)(content[: len(content) // 2])


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [11_000, 60_000])
def test_an_image_past_the_limit_is_refused_by_its_header(side):
    content = samples.encode(SCENE, "JPEG")
    sizes = content.index(b"\xff\xc0") + 5
    huge = content[:sizes] + side.to_bytes(2) * 2 + content[sizes + 4 :]
    with pytest.raises(BadImage, match="limit of 120,000,000 pixels"):
        Preprocess(1300, 3)(huge)
