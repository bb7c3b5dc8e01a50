"""Folders of images, arrays and the packaged sample."""

import logging
import os

import numpy as np
import pytest

from jaxgan.data import batches, sources
from jaxgan.data.images import survey
from jaxgan.data.images.resizing import Preprocess
from jaxgan.errors import UserError
from tests.data import samples
from tests.data.samples import LFS_POINTER, open_source, png, write_files, write_folder


def test_the_packaged_sample_is_balanced_and_grey():
    source = open_source("builtin:fashion_mnist")
    assert np.bincount(source.labels).tolist() == [600] * 10
    assert (source.class_names[1], source.channels) == ("Trouser", 1)
    batch = next(batches.training_batches(source, Preprocess(32, 1), batch_size=4, seed=0))
    assert (batch["image"].shape, batch["image"].dtype) == ((4, 32, 32, 1), np.uint8)


def test_sub_folders_are_classes(tmp_path):
    source = open_source(write_folder(tmp_path))
    assert source.class_names == ("cat", "dog")
    assert source.labels.tolist() == [n % 2 for n in samples.numbers_in(samples.all_images(source))]
    assert source.ids()[-1] == "dog/005.png"


def test_a_flat_folder_has_no_classes(tmp_path):
    source = open_source(write_files(tmp_path, {"a.png": png(0), "b.png": png(1)}))
    assert (len(source), source.labels, source.class_names) == (2, None, ())


def test_litter_and_a_wrapping_folder_change_nothing(tmp_path):
    clean = open_source(write_folder(tmp_path / "clean"))
    write_folder(tmp_path / "messy [1]" / "pets")
    litter = [
        *("pets/.DS_Store", "pets/cat/._000.png", "pets/cat/Thumbs.db", "pets/dog/desktop.ini"),
        *("pets/.ipynb_checkpoints/a.png", "pets/cat/.ipynb_checkpoints/000-checkpoint.png"),
        *("__MACOSX/pets/cat/000.png", "pets/cat/@eaDir/000.png", "README", "pets/notes.txt"),
        "pets/cat/000.png:Zone.Identifier",
    ]
    messy = write_files(tmp_path / "messy [1]", dict.fromkeys(litter, b"litter"))
    (messy / "pets/cat/loop").symlink_to(messy)
    assert open_source(messy).fingerprint == clean.fingerprint


def test_names_and_extensions_may_be_anything(tmp_path):
    names = [
        "A.PNG",
        "png.jpg",
        "no extension",
        "été 向日葵 (1) [*].JPEG",
        os.fsdecode(b"\xe9.png"),
    ]
    source = open_source(write_files(tmp_path, {name: png(n) for n, name in enumerate(names)}))
    assert sorted(samples.numbers_in(samples.all_images(source))) == [0, 1, 2, 3, 4]


def test_splits_are_found_and_classes_matched_by_name(tmp_path):
    write_folder(tmp_path / "train", 6, ("ant", "cat", "dog"))
    write_folder(tmp_path / "val", 2, ("cat", "dog"))
    data = samples.data_config(tmp_path)
    training, held_out = sources.open_training_source(data), sources.open_evaluation_source(data)
    assert held_out.with_classes(training.class_names).labels.tolist() == [1, 2]
    assert sources.open_evaluation_source(samples.data_config(tmp_path / "train")) is None
    with pytest.raises(UserError, match="classes that the training data lacks: ant"):
        training.with_classes(held_out.class_names)
    with pytest.raises(UserError, match=r"has no split 'test'. It has: train, val"):
        open_source(tmp_path, "test")


def test_one_colour_image_among_grey_ones_makes_the_set_colour(tmp_path):
    grey = samples.encode(np.zeros((8, 8), np.uint8))
    write_files(tmp_path, {f"{n:03}.png": grey for n in range(200)})
    assert open_source(tmp_path).channels == 1
    assert open_source(write_files(tmp_path, {"001.png": png(1)})).channels == 3


@pytest.mark.parametrize(
    ("files", "spec", "message"),
    [
        ({}, "absent", "absent does not exist"),
        ({}, ".", "is empty"),
        ({"a.png": png(0)}, "*.jpg", r"No file matches .*\*\.jpg"),
        ({"photos.rar": b"Rar!"}, ".", "only photos.rar. Unpack"),
        ({"a.png": png(0), "b.png": LFS_POINTER}, ".", r"b\.png is a Git LFS pointer.*lfs pull"),
        ({"a.png": png(0), "b.png": b""}, ".", r"b\.png is empty"),
        ({"a.png": png(0), "b.png": png(1)[:50]}, ".", r"b\.png is damaged"),
        ({"a.jpg": b"<!DOCTYPE html>"}, ".", r"a\.jpg is a web page"),
        ({"a.png": png(0), "cat/b.png": png(1)}, ".", r"also images in none: a\.png"),
        ({"a.npz": LFS_POINTER}, "a.npz", "Git LFS pointer"),
        ({"a.npz": b"PK\x03\x04"}, "a.npz", "cut off"),
    ],
)
def test_mistakes_are_named(tmp_path, files, spec, message):
    with pytest.raises(UserError, match=message):
        open_source(write_files(tmp_path, files) / spec)


@pytest.mark.parametrize(
    ("spec", "message"),
    [("", "set --config.data.source"), ("s3://a/b", "Copy it to"), ("builtin:x", "fashion_mnist")],
)
def test_unknown_sources_are_named(spec, message):
    with pytest.raises(UserError, match=message):
        open_source(spec)


def test_bad_images_are_skipped_only_on_request_and_reported(tmp_path, caplog):
    write_folder(tmp_path, 100)
    assert len(open_source(tmp_path, skip_bad_images=True)) == 100
    write_files(tmp_path, {"cat/002.png": b"spoilt after the first look"})
    with pytest.raises(UserError, match=r"(?s)cat/002\.png .*skip_bad_images=True"):
        open_source(tmp_path)
    with caplog.at_level(logging.WARNING, "jaxgan"):
        source = open_source(tmp_path, skip_bad_images=True)
    assert "Skipping 1 of the 100 images" in caplog.text
    assert "cat/002.png" in caplog.text
    numbers = samples.numbers_in(samples.all_images(source))
    assert sorted(numbers) == [n for n in range(100) if n != 2]
    assert source.labels.tolist() == [n % 2 for n in numbers]


def test_an_image_that_goes_bad_in_training_is_named(tmp_path):
    source = open_source(write_folder(tmp_path))
    write_files(tmp_path, {"dog/003.png": b"spoilt"})
    with pytest.raises(UserError, match=r"dog/003\.png is damaged"):
        samples.training_numbers(source, 1, batch_size=6)


def test_arrays_train_like_files(tmp_path):
    pictures = np.stack([samples.picture(n) for n in range(6)])
    np.savez(tmp_path / "floats.npz", images=pictures / 127.5 - 1, labels=list("aaabbb"))
    write_files(tmp_path / "files", {f"{'ab'[n // 3]}/{n}.png": png(n) for n in range(6)})
    with pytest.raises(UserError, match="pixel_range"):
        open_source(tmp_path / "floats.npz")
    both = open_source(tmp_path / "floats.npz", pixel_range="-1:1"), open_source(tmp_path / "files")
    read = [samples.training_numbers(each, 5, batch_size=4) for each in both]
    assert read[0] == read[1]
    assert both[0].labels.tolist() == both[1].labels.tolist()


@pytest.mark.parametrize(
    ("labels", "values", "message"),
    [
        ([0, 1, 7], {"num_classes": 3}, "label 7, outside the range 0 to 2"),
        ([0, -2, 1], {}, "label -2, outside the range"),
        ([0, 1, 10**9], {}, "label 1000000000, outside the range"),
        ([0, 1], {}, "3 images, but `labels` has the shape"),
        ([0, 0.5, 1], {}, "whole numbers"),
    ],
)
def test_bad_labels_are_named(tmp_path, labels, values, message):
    np.savez(tmp_path / "a.npz", images=np.zeros((3, 4, 4), np.uint8), labels=labels)
    with pytest.raises(UserError, match=message):
        open_source(tmp_path / "a.npz", **values)


def test_every_image_is_checked_once_and_every_byte_counts(tmp_path, monkeypatch):
    black, grey = (samples.encode(np.full((4, 4), n, np.uint8), "BMP") for n in (0, 1))
    write_files(tmp_path, {f"{n:04}.bmp": black for n in range(5001)})
    before, decoded, describe = open_source(tmp_path).fingerprint, [], survey.describe
    monkeypatch.setattr(survey, "describe", lambda stored: decoded.append(1) or describe(stored))
    assert (open_source(tmp_path).fingerprint, decoded) == (before, [])
    status = (path := tmp_path / "0007.bmp").stat()
    path.write_bytes(grey)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert open_source(tmp_path).fingerprint != before
    path.write_bytes(grey[:-8])
    with pytest.raises(UserError, match=r"0007\.bmp is damaged"):
        open_source(tmp_path)


def test_a_damaged_scan_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXGAN_CACHE", str(tmp_path / "cache"))
    before = open_source(folder := write_folder(tmp_path / "set")).fingerprint
    for scan in (tmp_path / "cache/index").iterdir():
        scan.write_bytes(scan.read_bytes()[:70] + bytes(9) + scan.read_bytes()[79:])
    assert open_source(folder).fingerprint == before
