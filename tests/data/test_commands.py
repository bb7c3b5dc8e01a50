"""`jaxgan inspect` and `jaxgan pack`."""

import json
import pathlib
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image

from jaxgan.cli import commands
from jaxgan.errors import UserError
from tests.data import samples
from tests.data.samples import open_source, png, write_folder

FIRST_FORMAT = pathlib.Path(__file__).parents[1] / "formats" / "packed"


@pytest.fixture
def jaxgan(capsys):
    """Runs a command, and returns what it printed: the result, or the error that is expected."""

    def run(*words, fails=False):
        try:
            status = commands.main([*map(str, words)])
        except SystemExit as stop:
            status = stop.code
        printed = capsys.readouterr()
        assert (status or 0) == (2 if fails else 0), printed.err
        return printed.err if fails else printed.out

    return run


def pack_words(source, out):
    return "pack", source, "--out", out, "--image_size", samples.SIDE


def test_inspect_reports_and_draws(jaxgan, tmp_path):
    photos = write_folder(tmp_path / "photos", 5)
    report = json.loads(jaxgan("inspect", photos, "--json", "--out", tmp_path / "grid.png"))
    assert (report["examples"], report["classes"]) == (5, ["cat", "dog"])
    assert (report["class_counts"], report["sizes"]["largest"]) == ([3, 2], [8, 8])
    shown = {colour for _, colour in Image.open(tmp_path / "grid.png").getcolors(2**16)}
    assert {(n, 0, 77) for n in range(5)} <= shown
    assert "cat (3)" in jaxgan("inspect", photos)


def test_inspect_lists_every_bad_image(jaxgan, tmp_path):
    samples.write_files(write_folder(tmp_path), {"cat/x.png": b"", "dog/y.png": b"junk"})
    assert "2 of 8 images cannot be read" in jaxgan("inspect", tmp_path, fails=True)
    report = json.loads(jaxgan("inspect", tmp_path, "--json", "--config.data.skip_bad_images"))
    assert ["x.png is empty" in each for each in report["problems"]] == [True, False]


@pytest.mark.parametrize("encoding", ["png", "jpeg"])
def test_a_pack_is_shuffled_and_opens_in_tfds(jaxgan, tmp_path, monkeypatch, encoding):
    import tensorflow_datasets as tfds

    monkeypatch.setattr("jaxgan.data.packing._SHARD_BYTES", 3000)
    out = tmp_path / "my pack"
    photos = write_folder(tmp_path / "photos", 40, ("cat", "été"))
    advice = jaxgan(*pack_words(photos, out), "--encoding", encoding)
    assert f"--config.data.source={out}" in shlex.split(advice.splitlines()[-1])
    builder = tfds.builder_from_directory(out)
    assert builder.info.features["label"].names == ["cat", "été"]
    assert builder.info.splits["train"].shard_lengths == [14, 13, 13]
    in_order = tfds.ReadConfig(interleave_cycle_length=1)
    theirs = tfds.as_numpy(builder.as_dataset("train", batch_size=-1, read_config=in_order))
    ours = open_source(out)
    np.testing.assert_array_equal(theirs["label"], ours.labels)
    assert np.abs(np.diff(ours.labels)).sum() > 10
    np.testing.assert_allclose(theirs["image"] * 1.0, samples.all_images(ours), atol=3)
    if encoding == "png":
        numbers = samples.numbers_in(theirs["image"])
        assert sorted(numbers) == list(range(40))
        assert ours.labels.tolist() == [n % 2 for n in numbers]


@pytest.mark.parametrize(
    "features",
    [lambda n: {}, lambda n: {"a": n % 2, "b": n // 2}, lambda n: {"label": n + 1}],
    ids=["unlabelled", "several labels", "from 1"],
)
def test_packing_keeps_the_labels(jaxgan, tmp_path, features):
    path = samples.write_records(
        tmp_path / "a", [{"image": png(n), **features(n)} for n in range(4)]
    )
    jaxgan(*pack_words(path, tmp_path / "packed"), "--first_label=1")
    before, after = (open_source(each, first_label=1) for each in (path, tmp_path / "packed"))
    expected = before.subset(samples.numbers_in(samples.all_images(after)))
    assert (after.class_names, after.classes.named) == (before.class_names, before.classes.named)
    np.testing.assert_array_equal(after.labels, expected.labels)


@pytest.mark.parametrize("during", ["_encode", "_write_metadata"])
def test_an_interrupted_pack_is_refused_and_can_be_run_again(jaxgan, tmp_path, during):
    from jaxgan.data import packing

    def interrupt(*_):
        raise KeyboardInterrupt

    photos, out = write_folder(tmp_path / "photos"), tmp_path / "packed"
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(packing, during, interrupt)
        packing.pack(open_source(photos), str(out), samples.AS_STORED)
    assert not (out / "dataset_info.json").exists()
    for spec in (out, out / "*.tfrecord*"):
        with pytest.raises(UserError, match="did not finish"):
            open_source(spec)
    jaxgan(*pack_words(photos, out))
    assert len(open_source(out)) == 6


def test_pack_overwrites_nothing(jaxgan, tmp_path):
    photos, other = write_folder(tmp_path / "photos"), write_folder(tmp_path / "other")
    before = sorted(tmp_path.rglob("*"))
    assert "is not empty" in jaxgan(*pack_words(photos, other), fails=True)
    assert "is a file" in jaxgan(*pack_words(photos, other / "cat/000.png"), fails=True)
    assert "inside the source" in jaxgan(*pack_words(photos, photos / "packed"), fails=True)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_pack_in_the_first_format_is_still_read():
    """It was packed from `samples.write_folder`'s six pictures, and is never to be made again."""
    source = open_source(FIRST_FORMAT)
    numbers = samples.numbers_in(samples.all_images(source))
    assert sorted(numbers) == list(range(6))
    assert [source.class_names[label] for label in source.labels] == [
        ("cat", "dog")[n % 2] for n in numbers
    ]


def test_a_pack_in_a_newer_format_is_refused(tmp_path):
    newer = shutil.copytree(FIRST_FORMAT, tmp_path / "newer")
    (newer / "jaxgan_pack.json").write_text('{"format": 2}')
    with pytest.raises(UserError, match=r"format 2, and this jaxgan reads up to 1. Upgrade"):
        open_source(newer)


def test_the_default_config_without_imagenet_points_to_the_quick_start(jaxgan, tmp_path):
    flags = f"--workdir={tmp_path}/run", f"--config.data.data_dir={tmp_path}"
    message = jaxgan("train", "--config=configs/sagan.py", *flags, fails=True)
    assert "download_and_prepare" in message
    assert "configs/sagan.py:quick" in message


def test_a_pack_holds_every_split_with_the_training_classes_and_the_test_ids(jaxgan, tmp_path):
    import tensorflow_datasets as tfds

    photos, out = tmp_path / "photos [2]", tmp_path / "pack"
    write_folder(photos / "train", 6)
    write_folder(photos / "val", 3, ("dog",))
    samples.write_files(photos / "test", {"b.png": png(1), "a.png": png(0)})
    jaxgan(*pack_words(photos, out))
    sizes = {k: v.num_examples for k, v in tfds.builder_from_directory(out).info.splits.items()}
    assert sizes == {"train": 6, "val": 3, "test": 2}
    val, test = open_source(out, "val"), open_source(out, "test")
    assert [val.class_names[label] for label in val.labels] == ["dog"] * 3
    assert (test.labels, test.ids()) == (None, ["test/a.png", "test/b.png"])
    assert samples.numbers_in(samples.all_images(test)) == [0, 1]


def test_a_pack_may_have_brackets_in_its_path(jaxgan, tmp_path):
    out = tmp_path / "size=[8]" / "pack"
    jaxgan(*pack_words(write_folder(tmp_path / "photos"), out))
    assert sorted(samples.numbers_in(samples.all_images(open_source(out)))) == list(range(6))


def test_inspect_times_the_input(jaxgan, tmp_path, monkeypatch):
    monkeypatch.setattr("jaxgan.data.inspection.SPEED_SECONDS", 0.3)
    jaxgan(*pack_words(write_folder(tmp_path / "photos"), tmp_path / "pack"), "--resize=tfgan")
    speed = json.loads(jaxgan("inspect", tmp_path / "pack", "--speed", "--json"))["speed"]
    assert (speed["image_size"], speed["resize"]) == (samples.SIDE, "tfgan")
    assert speed["images_per_second"] > 0
    assert "images a second at 128 px" in jaxgan("inspect", tmp_path / "photos", "--speed")
