"""Splits, wrappers, copies and classes, told from the names of folders and files."""

import shutil

import numpy as np
import pytest

from jaxgan.data import sources
from jaxgan.errors import UserError
from tests.data import samples
from tests.data.conventions.downloads import (
    HELD_OUT,
    TRAIN,
    find,
    labels_by_picture,
    pictures,
    right,
)
from tests.data.samples import png, write_files


@pytest.mark.parametrize(
    ("train", "held_out"),
    [
        ("seg_train/seg_train/{c}", "seg_test/seg_test/{c}"),
        ("train/train/{c}", "test/test/{c}"),
        ("dataset/training_set/{c}", "dataset/test_set/{c}"),
        ("Training Data/{c}", "Validation Data/{c}"),
        ("TrainImages/{c}", "valset/{c}"),
        ("train2017/{c}", "val2017/{c}"),
        ("train/{c}", "evaluation/{c}"),
        ("cars_train/{c}", "test/{c}"),
        ("train/{c}/images", "val/{c}"),
        ("train_{c}", "test_{c}"),
        ("{c}/train", "{c}/test"),
        ("{c}", "test_images/{c}"),
    ],
)
def test_a_split_is_never_a_class(tmp_path, train, held_out):
    write_files(tmp_path, pictures(train + "/{i}.png") | pictures(held_out + "/{i}.png", HELD_OUT))
    data = samples.data_config(tmp_path)
    assert labels_by_picture(sources.open_training_source(data)) == right()
    assert labels_by_picture(sources.open_evaluation_source(data)) == right(HELD_OUT)


@pytest.mark.parametrize(
    "names",
    [
        ("bicycle", "car", "train"),
        ("bullet_train", "steam_train", "toy_train"),
        ("bullet_train", "tench", "test_tube"),
        ("devil", "trainer", "valley"),
        ("Invalid", "Unsure", "Valid"),
        ("control", "placebo", "test"),
    ],
)
def test_a_class_is_never_a_split(tmp_path, names):
    source = find(samples.write_folder(tmp_path, 12, names))
    assert (labels_by_picture(source), source.splits, source.warnings) == (
        right(names=names),
        (),
        (),
    )


def test_the_domains_of_a_cyclegan_set_are_classes(tmp_path):
    folders = ["trainA", "trainB"] * 2 + ["testA", "testB"]
    write_files(tmp_path, {f"{folder}/{n}.png": png(n) for n, folder in enumerate(folders)})
    assert labels_by_picture(find(tmp_path)) == dict(enumerate("ABAB"))
    assert labels_by_picture(find(tmp_path, "test")) == {4: "A", 5: "B"}


def test_classes_come_from_file_names_only_in_a_split(tmp_path):
    write_files(tmp_path, pictures("a/train/{c}.{n}.jpg") | pictures("a/test1/{n}.jpg", HELD_OUT))
    assert labels_by_picture(find(tmp_path / "a")) == right()
    assert labels_by_picture(find(tmp_path / "a/train")) == right()
    assert labels_by_picture(find(tmp_path / "a", "test")) == dict.fromkeys(HELD_OUT)
    assert find(write_files(tmp_path / "frames", pictures("{c}.{n}.jpg"))).labels is None


@pytest.mark.parametrize("test", ["test/images", "test/test", "test/unknown", "seg_pred/seg_pred"])
def test_a_folder_around_unlabelled_images_is_no_class(tmp_path, test):
    write_files(tmp_path, pictures("train/{c}/{n}.png") | pictures(test + "/{n}.png", HELD_OUT))
    assert labels_by_picture(find(tmp_path, test.split("/")[0])) == dict.fromkeys(HELD_OUT)


def test_folders_of_a_thousand_images_are_no_classes(tmp_path):
    write_files(tmp_path, {"00000/00001.png": png(0), "01000/01001.png": png(1)})
    assert labels_by_picture(find(tmp_path)) == {0: None, 1: None}


def test_masks_are_not_mixed_with_the_images(tmp_path):
    write_files(
        tmp_path, pictures("train_images/{i}.png") | pictures("train_masks/{i}.png", HELD_OUT)
    )
    source = find(tmp_path)
    assert labels_by_picture(source) == dict.fromkeys(TRAIN)
    assert source.split_sizes == {"train": 12, "train_masks": 6}


def test_splits_are_joined_only_on_request(tmp_path):
    write_files(
        tmp_path, pictures("train_1/{c}/{n}.png") | pictures("train_2/{c}/{n}.png", HELD_OUT)
    )
    with pytest.raises(UserError, match="It has: train_1, train_2"):
        find(tmp_path)
    assert labels_by_picture(find(tmp_path, "train_1+train_2")) == right(range(18))


def test_a_split_that_is_trained_on_is_not_held_out(tmp_path):
    write_files(tmp_path, pictures("train/{c}/{n}.png") | pictures("val/{c}/{n}.png", HELD_OUT))
    data = samples.data_config(tmp_path, split="train+validation")
    assert labels_by_picture(sources.open_training_source(data)) == right(range(18))
    assert sources.open_evaluation_source(data) is None


@pytest.mark.parametrize(
    ("own", "copy"),
    [("{c}", "flowers/{c}"), ("train/{c}", "x/train/{c}"), ("Flowers/{c}", "flowers/flowers/{c}")],
)
def test_a_copy_of_the_set_inside_it_is_left_out(tmp_path, own, copy):
    source = find(write_files(tmp_path, pictures(own + "/{n}.png") | pictures(copy + "/{n}.png")))
    assert labels_by_picture(source) == right()
    assert f"12 files in {copy.split('/')[0]}/, which repeats" in source.warnings[0]
    assert len(source.left_out) == 12


def test_other_pictures_under_the_same_names_are_no_copy(tmp_path):
    write_files(tmp_path, pictures("colour/{c}/{i}.png") | pictures("grey/{c}/{i}.png", HELD_OUT))
    assert len(find(tmp_path, use_labels=False)) == 18


def test_every_file_that_is_left_out_is_named(tmp_path):
    strays = {"cover.png": png(20), "train/daisy/raw.CR2": b"raw", "more.zip": b"PK"}
    source = find(
        write_files(tmp_path, pictures("train/{c}/{n}.png") | {"val/0.png": png(21)} | strays)
    )
    assert sorted(source.left_out) == sorted(strays)
    assert all(name in " ".join(source.warnings) for name in strays)


def test_records_that_look_like_separate_sets_are_named(tmp_path):
    for folder in ("a/monet_tfrec", "a/photo_tfrec", "b/part1", "b/part2"):
        samples.write_records(tmp_path / folder / "00.tfrec", [{"image": png(0)}])
    write_files(tmp_path, {"a/monet_jpg/0.jpg": png(0)})
    with pytest.raises(UserError, match="monet_tfrec, photo_tfrec"):
        find(tmp_path / "a")
    assert find(tmp_path / "b").warnings == ()


def test_a_list_of_classes_outranks_the_names_of_splits(tmp_path):
    names = ("car", "test", "train")
    folder = samples.write_folder(tmp_path / "set", 12, names)
    (tmp_path / "names").write_text("\n".join(names))
    source = find(folder, class_names_file=str(tmp_path / "names"))
    assert labels_by_picture(source) == right(names=names)


@pytest.mark.parametrize("above", ["", "train/"])
def test_masks_beside_images_are_no_class(tmp_path, above):
    files = pictures(above + "images/{i}.png") | pictures(above + "masks/{i}.png", HELD_OUT)
    source = find(write_files(tmp_path, files))
    assert (labels_by_picture(source), len(source.left_out)) == (dict.fromkeys(TRAIN), 6)


def test_a_preview_does_not_hide_the_data(tmp_path):
    for kind in ("zip", "npz"):
        write_files(tmp_path / kind, {"preview.png": png(20)})
    shutil.make_archive(tmp_path / "zip/a", "zip", samples.write_folder(tmp_path / "set", 60))
    np.savez(tmp_path / "npz/a.npz", images=np.zeros((60, 16, 16, 3), np.uint8))
    for kind in ("zip", "npz"):
        source = find(tmp_path / kind)
        assert (len(source), source.left_out) == (60, ("preview.png",))
