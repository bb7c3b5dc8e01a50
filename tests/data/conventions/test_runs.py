"""Downloads through the commands, and stored runs on folders that are now read otherwise."""

import json
import shutil

import pytest

import jaxgan
from tests import runs
from tests.data.conventions.downloads import (
    HELD_OUT,
    find,
    labels_by_picture,
    pictures,
    right,
    table,
)
from tests.data.samples import write_files, write_folder

KAGGLE = pictures("train_images/p{n:02}.jpg") | pictures("test_images/p{n:02}.jpg", HELD_OUT)
KAGGLE |= {"train.csv": table("image_id,label", "p{n:02}.jpg,{c}"), "notes.docx": b"PK"}


@pytest.fixture
def kaggle(tmp_path):
    return write_files(tmp_path / "kaggle", KAGGLE)


def test_inspect_names_the_rules_and_lists_every_split(kaggle, capsys):
    assert runs.run_command("inspect", str(kaggle)) == 0
    printed = capsys.readouterr().out
    facts = ["column 'label' of train.csv", "test (6)", "train (12)", "folders test_images, train_"]
    assert [fact for fact in [*facts, "Left out  notes.docx"] if fact not in printed] == []


def test_a_pack_of_a_zip_has_the_labels_and_the_test_ids(kaggle, tmp_path):
    archive = shutil.make_archive(kaggle, "zip", kaggle)
    assert jaxgan.pack(archive, tmp_path / "pack", 8)["splits"] == {"train": 12, "test": 6}
    assert jaxgan.inspect(tmp_path / "pack")["classes"] == ["daisy", "roses", "tulips"]
    assert find(tmp_path / "pack", "test").ids()[0] == "test_images/p12.jpg"


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_run_reads_its_folder_as_it_was_trained(kaggle, version):
    source = find(kaggle, input_version=version)
    was = {n: "test_images" if n in HELD_OUT else "train_images" for n in range(18)}
    assert labels_by_picture(source) == was
    assert source.ids() == sorted(name for name in KAGGLE if name.endswith(".jpg"))
    assert "reads the folder as it was trained" in source.warnings[0]


def test_a_plain_folder_is_the_same_in_every_version(tmp_path):
    write_files(tmp_path, pictures("a/train/{c}/{n}.png") | pictures("a/val/{c}/{n}.png", HELD_OUT))
    old, new = find(tmp_path, input_version=2), find(tmp_path)
    assert (old.fingerprint, old.warnings, labels_by_picture(old)) == (new.fingerprint, (), right())


def test_a_stored_run_resumes_with_a_warning(tmp_path, capsys):
    kaggle = write_folder(tmp_path / "kaggle", 40, ("test_images", "train_images"))
    settings = {
        "steps": 1,
        "model.attention": False,
        "eval.features": "none",
        "data.eval_source": "",
    }
    settings |= {"data.source": str(kaggle)}
    old = runs.tiny_gan(settings | {"data.input_version": 2})
    jaxgan.train(old, tmp_path / "run", devices=runs.first_devices(1))
    capsys.readouterr()
    flags = runs.flags(runs.TINY_GAN | settings)
    command = ["train", "--config=sagan.py:quick", f"--workdir={tmp_path}/run", "--check", *flags]
    assert runs.run_command(*command) == 0
    assert "reads the folder as it was trained" in capsys.readouterr().err
    stored = json.loads((tmp_path / "run/config.json").read_text())
    assert stored["data"]["class_names"] == ["test_images", "train_images"]
