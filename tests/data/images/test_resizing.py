"""Images of any shape, with or without transparency, fitted to a model's."""

import json
import logging

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies
from PIL import Image

import jaxgan
from jaxgan.data.images.resizing import Preprocess
from jaxgan.tasks.gan.task import GanTask
from jaxgan.tasks.image_task import ImageTask
from jaxgan.tasks.real_images import RealImages
from tests import runs
from tests.data import samples
from tests.data.samples import encode, open_source

RED, GREEN, BLUE, WHITE = (200, 0, 0), (0, 200, 0), (0, 0, 200), (255, 255, 255)
ORANGE = (250, 140, 30)
RESIZES = ["antialias", "tfgan"]
sides = strategies.integers(1, 40)


def flag(height=120, width=40):
    """Three bands, from the top down."""
    bands = np.repeat(np.array([RED, GREEN, BLUE], np.uint8), height // 3, axis=0)
    return np.repeat(bands[:, None], width, axis=1)


def disc(height=60, width=60):
    """Orange with a soft edge. Where it is clear, it hides black, as icons often do."""
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    alpha = np.clip(2000 * (0.8 - np.hypot(y, x)), 0, 255).astype(np.uint8)[..., None]
    return np.concatenate([np.where(alpha, ORANGE, 0), alpha], axis=-1).astype(np.uint8)


@pytest.mark.parametrize("resize", RESIZES)
def test_each_fit_keeps_what_it_should(resize):
    def fitted(fit, size=(24, 24)):
        return Preprocess(size, 3, resize, fit)(encode(flag()))

    assert (fitted("crop") == GREEN).all()
    for whole in (fitted("stretch"), fitted("crop", (24, 8)), fitted("pad")[:, 8:16]):
        assert (whole[[2, 12, 21]] == np.array([RED, GREEN, BLUE])[:, None]).all()
    assert (np.delete(fitted("pad"), range(8, 16), axis=1) == WHITE).all()


@hypothesis.given(
    strategies.tuples(sides, sides, strategies.integers(1, 4)),
    strategies.tuples(sides, sides),
    strategies.sampled_from([1, 3, 4]),
    strategies.sampled_from(RESIZES),
    strategies.sampled_from(["crop", "pad", "stretch"]),
)
@hypothesis.settings(max_examples=200)
def test_any_image_fits_any_shape_and_then_stays_as_it_is(stored, size, channels, resize, fit):
    preprocess = Preprocess(size, channels, resize, fit)
    pixels = preprocess(np.random.default_rng(0).integers(0, 256, stored, np.uint8))
    assert (pixels.shape, pixels.dtype) == ((*size, channels), np.uint8)
    np.testing.assert_array_equal(preprocess(pixels), pixels)


@pytest.mark.parametrize("resize", RESIZES)
@pytest.mark.parametrize("fit", ["crop", "pad", "stretch"])
@pytest.mark.parametrize("size", [(16, 12), (96, 128)])
def test_an_edge_keeps_its_colour_however_faint(size, fit, resize):
    pixels = Preprocess(size, 4, resize, fit)(encode(disc()))
    alpha = pixels[..., 3]
    assert alpha[0, 0] == 0 and alpha.max() == 255 and ((alpha > 0) & (alpha < 128)).any()
    assert (pixels[alpha > 0, :3] == ORANGE).all()
    assert (pixels[alpha == 0, :3] == WHITE).all()


def test_every_way_to_store_transparency_gives_the_same_alpha():
    clear = np.arange(64).reshape(8, 8) % 3 == 0
    grey = np.where(clear, 0, 90).astype(np.uint8)
    files = [
        encode(np.dstack([grey, np.where(clear, 0, 255).astype(np.uint8)])),
        encode(grey, transparency=0),
        encode(grey.astype(np.uint16) * 257, transparency=0),
        encode(np.dstack([grey] * 3), transparency=(0, 0, 0)),
        encode(Image.fromarray(grey).convert("P"), transparency=0),
    ]
    for content in files:
        pixels = Preprocess(8, 4)(content)
        np.testing.assert_array_equal(pixels[..., 3], np.where(clear, 0, 255))
        assert (pixels[~clear, :3] == 90).all()
    assert (Preprocess(8, 4)(encode(grey, "JPEG"))[..., 3] == 255).all()


def test_the_quick_decoders_agree_with_pillow_on_a_portrait(tmp_path):
    coarse = np.random.default_rng(0).integers(0, 256, (6, 6, 3), np.uint8)
    shapes = [(200, 300), (333, 170), (256, 192), (64, 48)]
    photos = [Image.fromarray(coarse).resize(s[::-1], Image.Resampling.BICUBIC) for s in shapes]
    files = [encode(photo, "JPEG", quality=98, subsampling=0) for photo in photos]
    path = samples.write_records(tmp_path / "train.tfrecord", [{"image": each} for each in files])
    for channels, resize, fit in [
        (3, "antialias", "crop"),
        (3, "tfgan", "crop"),
        (4, "tfgan", "pad"),
    ]:
        preprocess = Preprocess((64, 48), channels, resize, fit)
        found = samples.all_images(open_source(path), preprocess).astype(int)
        expected = [preprocess(np.asarray(photo)) for photo in photos]
        assert np.abs(found - expected).mean(axis=(1, 2, 3)).max() < 1.5


def test_a_pack_keeps_its_shape_its_alpha_and_its_fit(tmp_path, capsys, caplog):
    icons = samples.write_files(tmp_path / "icons", {"a.png": encode(disc(40, 60))})
    flags = ["--image_height=16", "--image_width=12", "--fit=pad", "--channels=4"]
    assert runs.run_command("pack", icons, "--out", tmp_path / "packed", *flags) == 0
    assert " ".join(flags).replace("--", "--config.data.") in capsys.readouterr().out

    expected = Preprocess((16, 12), 4, fit="pad")
    source = open_source(tmp_path / "packed")
    np.testing.assert_array_equal(samples.all_images(source, expected)[0], expected(disc(40, 60)))

    # The images that it is scored on must be padded too, even if the config forgets to say so.
    keys = {"source": str(tmp_path / "packed"), "image_height": 16, "image_width": 12}
    config = runs.tiny_gan({"data": keys | {"channels": 4}})
    facts = ImageTask.open_data(config).facts
    assert facts["packed_fit"] == "pad" and "packed with the pad fit" in caplog.text


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"image_height": 8}, "both --image_height and --image_width"),
        ({"image_size": 8, "channels": 4, "encoding": "jpeg"}, "JPEG has no transparency"),
        ({"image_size": 8, "fit": "cover"}, "'crop', 'pad', 'stretch'"),
    ],
)
def test_pack_refuses(tmp_path, keys, words):
    with pytest.raises(jaxgan.UserError, match=words):
        jaxgan.pack(disc()[None], tmp_path / "packed", **keys)
    assert not (tmp_path / "packed").exists()


def test_inspect_says_what_a_crop_removes(tmp_path, capsys):
    exif = Image.Exif()
    exif[0x0112] = 6  # Stored on its side, as phones do.
    files = {"a.png": encode(flag(120, 90)), "b.jpg": encode(flag(90, 120), "JPEG", exif=exif)}
    folder = samples.write_files(tmp_path, files)

    def notices(*flags):
        assert runs.run_command("inspect", folder, "--json", "--image_size=64", *flags) == 0
        return json.loads(capsys.readouterr().out)["notices"]

    (notice,) = notices()
    assert "removes 25% of the average image" in notice and "data.fit=pad" in notice
    assert "image_height=64 --config.data.image_width=48, the crop removes 0%" in notice
    assert notices("--fit=pad") == notices("--image_width=48") == []


@pytest.mark.parametrize(("channels", "opaque"), [(0, False), (4, False), (0, True)])
def test_training_warns_only_where_transparency_is_dropped(tmp_path, caplog, channels, opaque):
    icon = disc() | np.array([0, 0, 0, 255 * opaque], np.uint8)
    folder = samples.write_files(tmp_path, {"a.png": encode(icon)})
    config = runs.tiny_gan({"data.source": str(folder), "data.channels": channels})
    with caplog.at_level(logging.INFO, "jaxgan"):
        data = RealImages(config, open_source(folder))
        GanTask(config, data.facts, runs.first_devices(1)).remark_on(data)
    assert ("data.channels=4 keeps it" in caplog.text) == (not channels and not opaque)
