"""Several splits or sources as one."""

import numpy as np
import pytest

import jaxgan
from jaxgan.data import sources
from jaxgan.errors import UserError
from tests.data import samples
from tests.data.samples import all_images, labelled, numbers_in, open_source, png, write_records


@pytest.fixture
def competition(tmp_path):
    write_records(tmp_path / "train/00.tfrec", labelled([0, 1, 2, 0]))
    write_records(tmp_path / "val/00.tfrec", labelled([0, 1], first=4))
    write_records(tmp_path / "test/00.tfrec", [{"image": png(6)}])
    return tmp_path


def trained_and_scored(source, **values):
    data = samples.data_config(source, **values)
    opened = sources.open_training_source(data), sources.open_evaluation_source(data)
    return [each and numbers_in(all_images(each)) for each in opened]


@pytest.mark.parametrize(
    ("source", "split"), [("{0}", "train+val"), ("{0}/*a*/*.tfrec", ""), ("{0}/train, {0}/val", "")]
)
def test_train_and_val_are_trained_on_together_and_val_is_not_scored(competition, source, split):
    source = source.format(competition)
    assert trained_and_scored(source, split=split) == [[0, 1, 2, 3, 4, 5], None]
    joined = sources.open_training_source(samples.data_config(source, split=split))
    assert joined.labels.tolist() == [0, 1, 2, 0, 0, 1]


@pytest.mark.parametrize("values", [{"split": "train"}, {"eval_split": "val"}])
def test_a_glob_is_divided_on_request(competition, values):
    assert trained_and_scored(f"{competition}/*a*/*.tfrec", **values) == [[0, 1, 2, 3], [4, 5]]


def test_the_splits_of_a_tfds_folder_are_joined(tmp_path):
    write_records(tmp_path / "set-train.tfrecord-00000-of-00001", labelled([0, 1]))
    write_records(tmp_path / "set-validation.tfrecord-00000-of-00001", labelled([1], first=2))
    (tmp_path / "dataset_info.json").write_text(
        '{"splits": [{"name": "train", "shardLengths": ["2"]}, '
        '{"name": "validation", "shardLengths": ["1"]}]}'
    )
    assert trained_and_scored(tmp_path, split="train+val") == [[0, 1, 2], None]


@pytest.mark.parametrize("packed", [False, True])
def test_classes_are_matched_by_name(tmp_path, packed):
    samples.write_files(tmp_path / "2019", {"cat/0.png": png(0), "owl/1.png": png(1)})
    samples.write_files(tmp_path / "2020", {"dog/2.png": png(2), "owl/3.png": png(3)})
    folders = [f"{tmp_path}/2019", f"{tmp_path}/2020"]
    if packed:
        for folder in folders:
            jaxgan.pack(folder, f"{folder}_packed", samples.SIDE, quiet=True)
        folders = [f"{folder}_packed" for folder in folders]
    joined = open_source(",".join(folders))
    names = [joined.class_names[label] for label in joined.labels]
    found = dict(zip(numbers_in(all_images(joined)), names, strict=True))
    assert found == {0: "cat", 1: "owl", 2: "dog", 3: "owl"}
    assert sorted(*samples.training_numbers(joined, 1, batch_size=4)) == [0, 1, 2, 3]


def test_a_comma_in_a_name_divides_nothing(tmp_path):
    samples.write_folder(tmp_path / "cats, dogs")
    assert len(open_source(tmp_path / "cats, dogs")) == 6
    assert len(open_source(tmp_path / "cats, dogs/*/*.png")) == 6


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{0}/train,{0}/train/00.tfrec", "overlap: 2 of them hold .*00.tfrec"),
        ("{0}/train,{0}/test", "test has no labels, but the other sources do"),
        ("{0}/train,{0}/pets", "labelled with .*, which does not match"),
        ("{0}/pets,{0}/pets.npz", "Only image files, or records with the same features"),
        ("{0}/train,{0}/vall", "vall does not exist"),
    ],
)
def test_sources_that_do_not_go_together_are_refused(competition, source, message):
    samples.write_folder(competition / "pets")
    np.savez(competition / "pets.npz", images=[samples.picture(0)], labels=["cat"])
    with pytest.raises(UserError, match=message):
        open_source(source.format(competition))
