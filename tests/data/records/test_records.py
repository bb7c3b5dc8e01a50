"""TFRecords in the layouts that people have, and TFDS folders."""

import json
import shutil

import numpy as np
import pytest

from jaxgan.data import sources
from jaxgan.errors import UserError
from tests.data import samples
from tests.data.samples import LFS_POINTER, labelled, open_source, png, write_records

LABELS = [2, 0, 1, 0, 2, 1]


def assert_holds(source, labels):
    assert samples.numbers_in(samples.all_images(source)) == list(range(len(labels)))
    assert source.labels.tolist() == labels


def rows(make):
    return [make(png(number), label) for number, label in enumerate(LABELS)]


@pytest.mark.parametrize(
    "make",
    [
        lambda image, label: {"image": image, "class": label, "id": b"a"},
        lambda image, label: {"image/encoded": image, "image/class/label": label, "image/width": 1},
        lambda image, label: {"jpg": image, "target": label, "height": 8},
        lambda image, label: {"image": image, "label": b"abc"[label : label + 1]},
        lambda image, label: {"image": image, "label": np.eye(3)[label].tolist()},
    ],
    ids=["Kaggle", "Slim", "unknown image key", "names", "one-hot"],
)
def test_layouts_are_detected(tmp_path, make):
    assert_holds(open_source(write_records(tmp_path / "data", rows(make))), LABELS)


def test_classic_imagenet_counts_from_one_and_names_its_classes(tmp_path, caplog):
    def make(image, label):
        named = {"image/class/label": label + 1, "image/class/synset": b"n%d" % label}
        return {"image/encoded": image, **named}

    caplog.set_level("INFO", "jaxgan")
    source = open_source(write_records(tmp_path / "train-00000-of-00001", rows(make)))
    assert_holds(source, LABELS)
    assert source.class_names == ("n0", "n1", "n2")
    assert "start at 1" in caplog.text


def test_labels_that_may_start_at_0_or_1_are_not_guessed(tmp_path):
    write_records(tmp_path / "a.tfrec", labelled([1, 3, 2]))
    with pytest.raises(UserError, match=r"first_label=0 or --config.data.first_label=1"):
        open_source(tmp_path)
    assert_holds(open_source(tmp_path, first_label=0), [1, 3, 2])
    assert_holds(open_source(tmp_path, first_label=1), [0, 2, 1])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_class_names_come_from_the_file_beside_the_records(tmp_path, encoding):
    write_records(tmp_path / "a.tfrec", labelled([1, 2]))
    (tmp_path / "labels.txt").write_bytes("0:été\r\n1:b\r\n2:c\r\n\r\n".encode(encoding))
    source = open_source(tmp_path)
    assert (source.class_names, source.labels.tolist()) == (("été", "b", "c"), [1, 2])
    write_records(tmp_path / "b.tfrec", labelled([3]))
    with pytest.raises(UserError, match="label 3, outside the range 0 to 2"):
        open_source(tmp_path)


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_compressed_records_are_the_same_data(tmp_path, compression):
    plain = open_source(write_records(tmp_path / "plain", labelled(LABELS)))
    path = write_records(tmp_path / "compressed", labelled(LABELS), compression)
    assert open_source(path).fingerprint == plain.fingerprint
    assert_holds(open_source(path), LABELS)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match="compressed has a record that is cut off"):
        open_source(path)


def test_flags_are_several_labels(tmp_path):
    flagged = [
        {"image": png(n), "StudyInstanceUID": b"1.%d" % n, "ETT - Abnormal": n % 2, "CVC": n // 2}
        for n in range(4)
    ]
    source = open_source(write_records(tmp_path / "00.tfrec", flagged))
    assert_holds(source, [[0, 0], [0, 1], [1, 0], [1, 1]])
    assert source.class_names == ("CVC", "ETT - Abnormal")
    assert (source.id_name, source.ids()[3]) == ("StudyInstanceUID", "1.3")


def test_config_keys_name_the_features_of_any_other_layout(tmp_path):
    odd = rows(lambda image, label: {"left": png(99), "right": image, "age": label, "site": 5})
    write_records(tmp_path / "odd", odd)
    with pytest.raises(UserError, match=r"config.data.image_feature"):
        open_source(tmp_path)
    with pytest.raises(UserError, match=r"config.data.label_features"):
        open_source(tmp_path, image_feature="right")
    with pytest.raises(UserError, match=r"no feature 'agee'.*It has: 'age'"):
        open_source(tmp_path, image_feature="right", label_features="agee")
    assert_holds(open_source(tmp_path, image_feature="right", label_features="age"), LABELS)


def test_bare_pixels_need_their_shape(tmp_path):
    bare = [{"image_raw": samples.picture(n).tobytes(), "label": n} for n in range(3)]
    write_records(tmp_path / "bare", bare)
    with pytest.raises(UserError, match="image_shape=8x8x3"):
        open_source(tmp_path)
    assert_holds(open_source(tmp_path, image_shape="8x8x3"), [0, 1, 2])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[:-9], "has a record that is cut off"),
        (lambda content: content + content[:5], "has a record that is cut off"),
        (lambda content: content[:-30] + b"?" + content[-29:], "has a record that is corrupt"),
        (lambda content: b"?" + content[1:], "is not a TFRecord file"),
        (lambda content: LFS_POINTER, "is a Git LFS pointer"),
    ],
)
def test_a_damaged_file_is_named_before_training(tmp_path, spoil, message):
    path = samples.write_shards(tmp_path, labelled(LABELS), [3, 3]) / "train-00001-of-00002"
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(UserError, match=f"train-00001-of-00002 {message}"):
        open_source(tmp_path)


def test_a_bad_image_in_a_record_is_named_or_skipped(tmp_path):
    write_records(tmp_path / "a.tfrec", [*labelled(LABELS), {"image": b"junk", "label": 0}])
    with pytest.raises(UserError, match=r"Record 6 of .*a\.tfrec is damaged"):
        open_source(tmp_path)
    assert_holds(open_source(tmp_path, skip_bad_images=True), LABELS)


def test_a_file_is_scanned_once_until_it_changes(tmp_path, monkeypatch):
    from jaxgan.data.records import indexing

    scans, scan = [], indexing._scan
    monkeypatch.setattr(indexing, "_scan", lambda *args: scans.append(1) or scan(*args))
    path = write_records(tmp_path / "a.tfrec", labelled(LABELS))
    stale = open_source(path)
    assert (len(open_source(path)), len(scans)) == (6, 1)
    write_records(path, labelled([0, 1]))
    assert (len(open_source(path)), len(scans)) == (2, 2)
    with pytest.raises(UserError, match=r"Record 0 of .*a\.tfrec has changed or gone"):
        samples.all_images(stale)


def test_missing_shards_are_pointed_out(tmp_path):
    (samples.write_shards(tmp_path, labelled(LABELS), [3, 3]) / "train-00001-of-00002").unlink()
    assert "only 1 of the 2 files" in open_source(tmp_path).warnings[0]


def prepare(root, file_format="tfrecord", place=lambda label: {"kind": label}, called="pets"):
    """A data set that TFDS itself writes. `place` names the label's feature."""
    import tensorflow_datasets as tfds

    class Pets(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        name = called
        VERSION = tfds.core.Version("1.2.0")

        def _info(self):
            label = tfds.features.ClassLabel(names=["ant", "cat", "dog", "eel"])
            features = tfds.features.FeaturesDict({"photo": tfds.features.Image(), **place(label)})
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, _):
            return {"train": self._generate_examples(9), "validation": self._generate_examples(2)}

        def _generate_examples(self, count):
            for n in range(count):
                yield n, {"photo": samples.picture(n), **place(1 + n % 3)}

    offline = tfds.download.DownloadConfig(try_download_gcs=False)
    assert tfds.core.utils.gcs_utils._is_gcs_disabled
    Pets(data_dir=root, file_format=file_format).download_and_prepare(download_config=offline)
    return root


@pytest.fixture(scope="module", params=["tfrecord", "array_record"])
def prepared(request, tmp_path_factory):
    if request.param == "array_record":
        pytest.importorskip("array_record")
    return prepare(tmp_path_factory.mktemp("tfds"), request.param)


@pytest.mark.parametrize(
    "place", [lambda label: {"pet/kind": label}, lambda label: {"pet": {"kind": label}}]
)
def test_class_names_are_found_for_a_nested_label_or_one_with_a_slash(place, tmp_path):
    source = open_source(prepare(tmp_path, place=place) / "pets")
    assert source.class_names == ("ant", "cat", "dog", "eel")


def test_a_tfds_folder_in_another_format_is_refused_by_name(tmp_path):
    with pytest.raises(UserError, match=r"prepared as parquet.*file_format='tfrecord'"):
        open_source(prepare(tmp_path, "parquet") / "pets")


@pytest.mark.parametrize("spec", ["tfds:pets", "tfds:pets:1.2.0", "{}/pets", "{}/pets/1.2.0"])
def test_tfds_is_read_by_name_or_by_folder(prepared, spec):
    data = samples.data_config(spec.format(prepared), data_dir=str(prepared))
    source = sources.open_training_source(data)
    numbers = samples.numbers_in(samples.all_images(source))
    assert sorted(numbers) == list(range(9))
    assert source.labels.tolist() == [1 + n % 3 for n in numbers]
    assert source.class_names == ("ant", "cat", "dog", "eel")
    assert len(sources.open_evaluation_source(data)) == 2


def test_what_a_tfds_folder_lacks_is_named(prepared, tmp_path):
    with pytest.raises(UserError, match=r"no version 2.0.0. It has: 1.2.0"):
        open_source("tfds:pets:2.0.0", data_dir=str(prepared))
    copy = shutil.copytree(prepared / "pets/1.2.0", tmp_path / "copy")
    info = json.loads((copy / "dataset_info.json").read_text())
    info["splits"][1]["shardLengths"] = ["3"]
    (copy / "dataset_info.json").write_text(json.dumps(info))
    with pytest.raises(UserError, match=r"has 2 records, but dataset_info.json says 3"):
        open_source(copy, "validation")
    next(copy.glob("*-train.*")).unlink()
    with pytest.raises(UserError, match="lacks the files of, the split 'train'"):
        sources.open_training_source(samples.data_config(copy))


def test_unprepared_imagenet_says_how_to_prepare_it(tmp_path):
    with pytest.raises(UserError, match=r"(?s)ILSVRC2012_img_train\.tar.*download_and_prepare"):
        open_source("tfds:imagenet2012", data_dir=str(tmp_path))
