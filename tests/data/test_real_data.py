"""Files that other people and other programs wrote."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from jaxgan.data import sources
from jaxgan.data.images.resizing import Preprocess
from jaxgan.errors import UserError
from tests.data import samples
from tests.data.samples import open_source

FLOWERS = ("daisy", "dandelion", "roses", "sunflowers", "tulips")
FLOATS = {"image_shape": "28x28x1", "pixel_range": "-0.5:0.5"}
SMALL = Preprocess(48, 3)


def stored_examples(path):
    import tensorflow as tf

    records = tf.data.TFRecordDataset(str(path)).take(20).as_numpy_iterator()
    return [tf.train.Example.FromString(record).features.feature for record in records]


@pytest.mark.parametrize(
    ("folder", "split", "count", "classes", "channels", "label", "first"),
    [
        ("tfds", "test", 10_000, 10, 1, "label", 0),
        ("slim-flowers", "validation", 61, 5, 3, "image/class/label", 0),
        ("imagenet-style-chars", "validation", 314, 62, 3, "image/class/label", 1),
        ("tfx-cifar10", "train", 128, 10, 3, "label", 0),
        ("tfx-cifar10", "test", 128, 10, 3, "label", 0),
        ("kaggle-style-made", "train", 60, 5, 3, "class", 0),
        ("kaggle-style-made", "val", 20, 5, 3, "class", 0),
        ("kaggle-style-made", "test", 20, 0, 3, "", 0),
    ],
)
def test_records_read_as_tensorflow_reads_them(
    real_data, folder, split, count, classes, channels, label, first
):
    root = real_data / "tfrecords" / folder
    source = open_source(root, split)
    assert (len(source), len(source.class_names), source.channels) == (count, classes, channels)
    (path,) = (each for each in root.rglob("*.tfrec*") if split in str(each.relative_to(root)))
    expected = stored_examples(path)
    if label:
        stored = [each[label].int64_list.value[0] - first for each in expected]
        assert source.labels[:20].tolist() == stored

    import tensorflow as tf

    for image, each in zip(
        samples.all_images(source.subset(range(20)), SMALL), expected, strict=True
    ):
        encoded = each["image" if "image" in each else "image/encoded"].bytes_list.value[0]
        theirs = Image.fromarray(tf.io.decode_image(encoded, 3).numpy())
        assert np.abs(image.astype(int) - ImageOps.fit(theirs, (48, 48))).mean() < 12


def test_class_names_come_along(real_data):
    records = real_data / "tfrecords"
    assert open_source(records / "slim-flowers").class_names == FLOWERS
    assert open_source(records / "tfx-cifar10").class_names[:2] == ("airplane", "automobile")
    chars = open_source(records / "imagenet-style-chars")
    examples = stored_examples(next(records.glob("imagenet-style-chars/*.tfrecord")))
    texts = [each["image/class/text"].bytes_list.value[0].decode() for each in examples]
    assert [chars.class_names[label] for label in chars.labels[:20]] == texts
    assert open_source(real_data / "flowers", "val").class_names == FLOWERS


def test_an_absent_split_is_named(real_data):
    data = samples.data_config("tfds:mnist", data_dir=str(real_data / "tfrecords/tfds"))
    with pytest.raises(UserError, match=r"lacks the files of, the split 'train'. It has: test"):
        sources.open_training_source(data)


def test_bare_floats_are_refused_with_settings_that_read_them(real_data):
    folder = real_data / "tfrecords/tfx-mnist-floats"
    with pytest.raises(UserError, match=r"image_shape=28x28x1.*pixel_range=-0.5:0.5"):
        open_source(folder)
    source = open_source(folder, **FLOATS)
    assert (len(source), len(source.class_names), source.channels) == (1000, 10, 1)
    floats = stored_examples(folder / "mnist.tfrecord")[0]["image_floats"].float_list.value
    image = samples.all_images(source.subset([0]), Preprocess(28, 1))
    np.testing.assert_allclose(image.ravel() / 255 - 0.5, floats, atol=1 / 255)


@pytest.fixture(scope="module")
def awkward(real_data):
    source = open_source(real_data / "awkward-images")
    return dict(zip(source.ids(), samples.all_images(source, SMALL).astype(int), strict=True))


def test_every_way_of_saving_a_photo_gives_that_photo(real_data, awkward):
    reference = Image.open(real_data / "awkward-images/made/reference.png")
    made = {name: image for name, image in awkward.items() if name.startswith("made/")}
    assert len(made) == 18
    for name, image in made.items():
        shown = reference.convert("L").convert("RGB") if "grey" in name else reference
        if "rgba" in name:
            clear = Image.open(real_data / "awkward-images" / name)
            shown = Image.new("RGB", clear.size, "white")
            shown.paste(clear, mask=clear)
        if "tiny" in name:
            shown = reference.resize((8, 6))
        assert np.abs(image - ImageOps.fit(shown, (48, 48))).mean() < 7, name


def test_photos_from_cameras_and_presses_are_upright_and_in_colour(awkward):
    for turn in (3, 6, 8):
        upright = awkward["exif/Landscape_1.jpg"]
        assert np.abs(awkward[f"exif/Landscape_{turn}.jpg"] - upright).mean() < 3
    cmyk, rgb = (awkward[f"pillow/pil_sample_{kind}.jpg"] for kind in ("cmyk", "rgb"))
    assert np.abs(cmyk - rgb).mean() < 20
    assert (awkward["pillow/transparent.webp"][0, 0] == 255).all()


@pytest.mark.parametrize("name", ["i2c08", "n0g01", "n0g16", "n2c16", "n3p08", "n4a08", "n6a08"])
def test_pngsuite_matches_libpng(real_data, name):
    import tensorflow as tf

    content = (real_data / f"awkward-images/pngsuite/bas{name}.png").read_bytes()
    alpha = tf.io.decode_png(content, 4).numpy()[..., 3:] / 255 if "a" in name else 1
    on_white = tf.io.decode_png(content, 3).numpy() * alpha + 255 * (1 - alpha)
    np.testing.assert_allclose(Preprocess(32, 3)(content), on_white, atol=1.01)


def test_packing_first_gives_the_same_pictures(real_data, awkward, tmp_path):
    from jaxgan.data import packing

    packing.pack(open_source(real_data / "awkward-images"), str(tmp_path), SMALL)
    packed = samples.all_images(open_source(tmp_path), SMALL).astype(int)
    assert len(packed) == 34
    assert sorted(map(np.ndarray.tobytes, packed)) == sorted(
        map(np.ndarray.tobytes, awkward.values())
    )
