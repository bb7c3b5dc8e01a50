"""Downloads through the commands."""

import shutil

import pytest

import jaxgan
from tests import runs
from tests.data.conventions.downloads import (
    HELD_OUT,
    find,
    pictures,
    table,
)
from tests.data.samples import write_files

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
