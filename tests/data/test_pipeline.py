"""Whichever decoder the pipeline picks, a record gives the picture that Pillow alone gives."""

import io
import itertools

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from jaxgan.data import batches
from jaxgan.data.images import decoders, survey
from jaxgan.data.images.decoders import Decoder
from jaxgan.data.images.resizing import Preprocess
from jaxgan.errors import UserError
from tests.data import samples
from tests.data.samples import encode, open_source, write_records

SIZE = 24
NOISE = np.random.RandomState(0).randint(256, size=(67, 90, 3), dtype=np.uint8)
PHOTO = Image.fromarray(NOISE)
SMALL = PHOTO.crop((0, 0, SIZE, SIZE))
TURNED = Image.Exif()
TURNED[ExifTags.Base.Orientation] = 6
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def half_transparent(image):
    image = image.convert("RGBA")
    image.putalpha(128)
    return image


QUICK, SLOW = False, True
KINDS = {
    "photo": (encode(PHOTO, "JPEG"), QUICK),
    "tall": (encode(PHOTO.rotate(90, expand=True), "JPEG", subsampling=0), QUICK),
    "progressive": (encode(PHOTO, "JPEG", progressive=True), QUICK),
    "grey": (encode(PHOTO.convert("L"), "JPEG"), QUICK),
    "sRGB profile": (encode(PHOTO, "JPEG", icc_profile=SRGB), QUICK),
    "too small": (encode(PHOTO.resize((9, 7)), "JPEG"), QUICK),
    "sized JPEG": (encode(SMALL, "JPEG"), QUICK),
    "sized PNG": (encode(SMALL), QUICK),
    "sized grey PNG": (samples.encode(NOISE[:SIZE, :SIZE, 0]), QUICK),
    "packed": (samples.encode(SMALL, compress_level=0), QUICK),
    "turned": (encode(PHOTO, "JPEG", exif=TURNED), SLOW),
    "sized and turned": (encode(SMALL, "PNG", exif=TURNED), SLOW),
    "CMYK": (encode(SMALL.convert("CMYK"), "JPEG"), SLOW),
    "alpha": (encode(half_transparent(SMALL)), SLOW),
    "palette": (encode(SMALL.convert("P"), transparency=0), SLOW),
    "large PNG": (encode(PHOTO), SLOW),
    "WebP": (encode(SMALL, "WEBP"), SLOW),
}
CONTENTS = [content for content, _ in KINDS.values()]


def records_of(contents, folder):
    rows = [{"image": each, "file_name": b"%d.JPEG" % n} for n, each in enumerate(contents)]
    return write_records(folder / "train.tfrecord", rows)


@pytest.mark.parametrize("resize", ["antialias", "tfgan"])
def test_only_unusual_images_take_the_slow_way_through_pillow(resize):
    slow = decoders.choose(survey.of(CONTENTS), Preprocess(SIZE, 3, resize)) == Decoder.PILLOW
    assert dict(zip(KINDS, slow, strict=True)) == {k: each for k, (_, each) in KINDS.items()}


@pytest.mark.parametrize(("resize", "channels"), [("antialias", 3), ("tfgan", 3), ("tfgan", 1)])
def test_mixed_records_give_pillows_pixels(tmp_path, resize, channels):
    preprocess = Preprocess(SIZE, channels, resize)
    source = open_source(records_of(CONTENTS * 3, tmp_path))
    found = samples.all_images(source, preprocess).astype(int)
    errors = np.abs(found - [preprocess(content) for content in CONTENTS * 3])
    if resize == "tfgan":  # A few halves round the other way.
        assert errors.max() <= 1 and errors.mean() < 0.01
    else:
        assert not errors.any()


@pytest.mark.parametrize("shape", [(375, 500), (500, 333), (130, 129), (160, 224)])
def test_a_jpeg_is_resized_as_tfgan_does_it(tmp_path, shape):
    import tensorflow as tf

    jpeg = encode(PHOTO.resize(shape[::-1], Image.Resampling.BICUBIC), "JPEG", quality=95)
    side, last = min(shape), np.array(shape) - 1
    corner = np.ceil((np.array(shape) - side) / 2)
    box = np.concatenate([corner / last, (corner + side - 1) / last])
    found = samples.all_images(
        open_source(records_of([jpeg], tmp_path)), Preprocess(128, 3, "tfgan")
    )
    image = tf.io.decode_jpeg(jpeg, 3, dct_method="INTEGER_ACCURATE")
    expected = tf.image.crop_and_resize([image], [box], [0], (128, 128))
    np.testing.assert_allclose(found, expected, atol=0.52)


def test_a_png_that_only_pillow_accepts_does_not_stop_the_stream(tmp_path):
    good = encode(SMALL)
    checksum = good.index(b"IEND") - 8
    odd = good[:checksum] + b"\0\0\0\0" + good[checksum + 4 :]
    source = open_source(records_of([good, odd, good, good], tmp_path))
    stream = batches.training_batches(source, Preprocess(SIZE, 3), batch_size=2, seed=0)
    for batch in itertools.islice(stream, 4):
        assert (batch["image"] == np.asarray(Image.open(io.BytesIO(odd)))).all()


@pytest.mark.parametrize("kind", ["photo", "sized PNG", "packed", "large PNG"])
def test_an_image_that_breaks_its_decoder_is_named(tmp_path, monkeypatch, kind):
    monkeypatch.setattr("jaxgan.data.sources.checked", lambda source, *_: source)
    good = KINDS[kind][0]
    broken = good[:200] + good[-12:] if kind == "photo" else good[:60] + bytes(len(good) - 60)
    source = open_source(records_of([good] * 5 + [broken], tmp_path))
    with pytest.raises(UserError, match=r"Record 5 \(5.JPEG\) of .*train.tfrecord is damaged"):
        samples.all_images(source, Preprocess(SIZE, 3))
