"""Labels in a file beside the images."""

import csv
import io
import json

import hypothesis
import pytest
from hypothesis import strategies

from jaxgan.data import sources
from jaxgan.errors import UserError
from tests.data import samples
from tests.data.conventions.downloads import (
    CLASSES,
    HELD_OUT,
    TRAIN,
    find,
    labels_by_picture,
    pictures,
    right,
    table,
)
from tests.data.samples import write_files

# Both splits number their images from 0, so a row of one could be taken for the other's.
KAGGLE = pictures("train_images/{i:03}.jpg") | pictures("test_images/{i:03}.jpg", HELD_OUT)
FLAT = pictures("p{n}.jpg")
CLEAN = table("image_id,label", "{n:03}.jpg,{c}")


@pytest.mark.parametrize("per_folder", [6, 1000])
@pytest.mark.parametrize("label", [lambda k: k, lambda k: [float(k == i) for i in range(3)], None])
def test_stylegans_dataset_json(tmp_path, per_folder, label):
    names = [f"{n // per_folder:05}/img{n:08}.png" for n in TRAIN]
    pairs = label and [[name, label(n % 3)] for n, name in enumerate(names)]
    files = {name: samples.png(n) for n, name in enumerate(names)}
    source = find(
        write_files(tmp_path, files | {"dataset.json": json.dumps({"labels": pairs}).encode()})
    )
    assert labels_by_picture(source) == (right(names="012") if label else dict.fromkeys(TRAIN))
    assert ("dataset.json" in source.layout) == bool(label)


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [
        ("metadata.jsonl", "", '{{"file_name": "{i}.jpg", "text": "photo {n}", "label": "{c}"}}'),
        ("metadata.csv", "file_name,label", "{i}.jpg,{c}"),
    ],
)
def test_hugging_faces_metadata(tmp_path, name, header, line):
    for split, numbers in (("train", TRAIN), ("test", HELD_OUT)):
        files = pictures("{i}.jpg", numbers) | {name: table(header, line, numbers)}
        write_files(tmp_path / split, files)
    assert labels_by_picture(find(tmp_path)) == right()
    assert labels_by_picture(find(tmp_path, "test")) == right(HELD_OUT)


def test_tiny_imagenet(tmp_path):
    files = pictures("train/{c}/images/{n}.JPEG") | pictures("val/images/val_{i}.JPEG", HELD_OUT)
    files["val/val_annotations.txt"] = table("", "val_{i}.JPEG\t{c}\t0\t0\t7\t7", HELD_OUT)
    files |= {
        f"train/{c}/{c}_boxes.txt": table("", "{n}.JPEG\t0\t{n}\t7\t7", TRAIN[k::3])
        for k, c in enumerate(CLASSES)
    }
    files |= {"test/images/test_0.JPEG": samples.png(20), "wnids.txt": b"daisy\nroses\ntulips\n"}
    write_files(tmp_path, files)
    assert labels_by_picture(find(tmp_path)) == right()
    assert labels_by_picture(find(tmp_path, "val")) == right(HELD_OUT)
    assert labels_by_picture(find(tmp_path / "val")) == right(HELD_OUT)
    assert labels_by_picture(find(tmp_path, "test")) == {20: None}


@pytest.mark.parametrize("name", ["train.csv", "labels.CSV", "annotations/trainLabels.tsv"])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.decode().encode("utf-16"),
        b"sep=;\r\n" + table("Image ID;Label;\r\n;;\r", "{n:03}.JPG; {c} ;\r") + b";;\r\n",
        b"\xef\xbb\xbfFlowers of 2024,\n,\n" + table("Photo,Species", "{n},{c}"),
        table("", "{n:03}.jpg,{c}"),
        table("id,label,label_id", "{n}.0,{c},{k}"),
        table(",id,file,height,breed", "{k},1{n},{n:03}.png,{n}.5,{c}"),
        table("path\tclass", "C:\\Users\\me\\train_images\\{n:03}.jpg\t{c}"),
        b"id,daisy,roses,tulips\n"
        + "".join(f"{n},{('1,0,0', '0,1,0', '0,0,1')[n % 3]}\n" for n in TRAIN).encode(),
    ],
    ids=[
        "clean",
        "UTF-16",
        "Excel",
        "title",
        "no header",
        "twice",
        "pandas",
        "Windows paths",
        "one-hot",
    ],
)
def test_a_kaggle_table_however_it_was_saved(tmp_path, name, content):
    submission = {"sample_submission.csv": table("image_id,label", "{i:03}.jpg,daisy", HELD_OUT)}
    write_files(tmp_path, KAGGLE | submission | {name: content})
    source = find(tmp_path)
    assert (labels_by_picture(source), source.left_out) == (right(), (*submission,))
    assert name in source.layout
    assert labels_by_picture(find(tmp_path, "test")) == dict.fromkeys(HELD_OUT)


@hypothesis.given(
    order=strategies.permutations(TRAIN),
    columns=strategies.permutations(range(3)),
    delimiter=strategies.sampled_from(",;\t|"),
    quoting=strategies.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    note=strategies.text(',;\t|"\n aé', max_size=5),
)
def test_the_order_and_dialect_of_a_table_change_nothing(tmp_path_factory, **drawn):
    rows = [("id", "label", "note")] + [
        (f"p{n}", CLASSES[n % 3], drawn["note"]) for n in drawn["order"]
    ]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=drawn["delimiter"], quoting=drawn["quoting"])
    writer.writerows([row[column] for column in drawn["columns"]] for row in rows)
    folder = write_files(tmp_path_factory.mktemp("set"), FLAT | {"a.csv": text.getvalue().encode()})
    assert labels_by_picture(find(folder)) == right()


@pytest.mark.parametrize(
    "lists",
    [
        {
            "train.csv": table("id,label", "p{n},{c}"),
            "val.csv": table("id,label", "p{n},{c}", HELD_OUT),
        },
        {"train.txt": table("", "p{n}.jpg {c}"), "val.txt": table("", "p{n}.jpg {c}", HELD_OUT)},
        {"a.csv": table("id,label,split", "p{n},{c},train") + table("", "p{n},{c},val", HELD_OUT)},
    ],
)
def test_lists_divide_one_folder_into_splits(tmp_path, lists):
    write_files(tmp_path, pictures("images/p{n}.jpg", range(18)) | lists)
    assert labels_by_picture(find(tmp_path)) == right()
    assert labels_by_picture(find(tmp_path, "val")) == right(HELD_OUT)
    assert labels_by_picture(find(tmp_path, "val", use_labels=False)) == dict.fromkeys(HELD_OUT)


def test_rows_without_an_image_and_images_without_a_row_are_counted(tmp_path):
    rows = table("id,label", "p{n},{c}", range(2, 15)).replace(b"p2,tulips", b"p2,")
    source = find(write_files(tmp_path, FLAT | {"labels.csv": rows}))
    assert labels_by_picture(source) == right(range(3, 12))
    assert source.warnings == (
        "Leaving out 3 files without a row or a label in labels.csv: p0.jpg, p1.jpg, p2.jpg.",
        "labels.csv has 3 rows without an image: p12, p13, p14.",
    )


@pytest.mark.parametrize(
    ("files", "message", "cure"),
    [
        (
            {"a.csv": table("id,label", "p{n},{c}"), "b.csv": table("id,label", "p{n},{k}")},
            r"a\.csv, b\.csv\. Choose with --config\.data\.labels_file",
            {"labels_file": "a.csv"},
        ),
        (
            {"a.csv": table("id,kind,shop", "p{n},{c},{k}")},
            r"kind, shop\. Choose with --config\.data\.label_features",
            {"label_features": "Kind"},
        ),
        (
            {
                "a.csv": b"left,right,label\n"
                + "".join(f"p{n},p{11 - n},{c}\n" for n, c in right().items()).encode()
            },
            r"'left' and 'right'.*--config\.data\.id_feature",
            {"id_feature": "left"},
        ),
    ],
)
def test_a_choice_is_never_guessed(tmp_path, files, message, cure):
    write_files(tmp_path, FLAT | files)
    with pytest.raises(UserError, match=message):
        find(tmp_path)
    assert labels_by_picture(find(tmp_path, **cure)) == right()
    assert len(find(tmp_path, labels_file="none")) == 12


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "train.csv",
            CLEAN + b"000.jpg,roses",
            "gives train_images/000.jpg both 'daisy' and 'roses'",
        ),
        ("train.csv", CLEAN.replace(b"daisy", b"Daisy", 1), "both 'Daisy' and 'daisy'"),
        (
            "train.csv",
            CLEAN.replace(b"daisy", "ромашка".encode("cp1251")),
            "save the file as UTF-8",
        ),
        ("train.csv", table("id,target", "{n},{k}.5"), "has 0.5, but labels must be whole"),
        ("train.csv", CLEAN.replace(b"004.jpg,", b'004.jpg,"'), "Line 6 .* goes in quotes"),
        ("train.csv", samples.LFS_POINTER, "Git LFS pointer"),
        ("metadata.jsonl", b'{"file_name": "000.jpg"}\n{"file_n', "JSON Lines: see line 2"),
        ("dataset.json", b'{"labels": [["000.jpg", [0.3, 2]]]}', "a vector in place of a class"),
    ],
)
def test_mistakes_are_named(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        find(write_files(tmp_path, KAGGLE | {name: content}))


def test_a_table_that_is_too_large_is_refused_unread(tmp_path):
    with (write_files(tmp_path, KAGGLE) / "train.csv").open("wb") as file:
        file.truncate(2**28 + 1)
    with pytest.raises(UserError, match="larger than 256 MiB"):
        find(tmp_path)


def test_an_id_that_fits_two_images_is_refused(tmp_path):
    files = pictures("photos/{n}.jpg") | pictures("scans/{i}.png", HELD_OUT)
    write_files(tmp_path, files | {"labels.csv": table("id,label", "{n},{c}")})
    with pytest.raises(UserError, match=r"could be photos/0\.jpg or scans/0\.png"):
        find(tmp_path)
    chosen = find(tmp_path / "photos", labels_file=str(tmp_path / "labels.csv"))
    assert labels_by_picture(chosen) == right()


def test_the_training_labels_are_not_given_to_other_images(tmp_path):
    write_files(tmp_path, KAGGLE | {"labels.csv": CLEAN})
    keys = {
        "eval_source": str(tmp_path / "test_images"),
        "labels_file": str(tmp_path / "labels.csv"),
    }
    data = samples.data_config(tmp_path / "train_images", **keys)
    assert labels_by_picture(sources.open_training_source(data)) == right()
    assert sources.open_evaluation_source(data).labels is None
    write_files(tmp_path, {"val.csv": table("id,label", "{i},{c}", HELD_OUT)})
    data.labels_file += f",{tmp_path}/val.csv"
    assert labels_by_picture(sources.open_training_source(data)) == right()
    assert labels_by_picture(sources.open_evaluation_source(data)) == right(HELD_OUT)


def test_class_folders_stay_unless_a_table_disagrees(tmp_path):
    numbered = {"a.csv": table("id,label", "p{n},{k}", range(9))}
    source = find(write_files(tmp_path / "agrees", pictures("{c}/p{n}.jpg") | numbered))
    assert labels_by_picture(source) == right()
    parts = pictures("part_1/p{n}.jpg", range(5)) | pictures("part_2/p{n}.jpg", range(5, 12))
    source = find(write_files(tmp_path / "parts", parts | {"a.csv": table("id,label", "p{n},{c}")}))
    assert labels_by_picture(source) == right()


def test_numbers_keep_their_order_and_can_be_named(tmp_path):
    rows = "id,grade\n" + "".join(f"p{n},{(1, 2, 10)[n % 3]}.0\n" for n in TRAIN)
    source = find(write_files(tmp_path / "a", FLAT | {"train.csv": rows.encode()}))
    assert source.class_names == ("1", "2", "10")
    assert labels_by_picture(source) == right(names=source.class_names)
    write_files(
        tmp_path,
        {"a/train.csv": table("id,label", "p{n},{k}"), "names": "\n".join(CLASSES).encode()},
    )
    assert (
        labels_by_picture(find(tmp_path / "a", class_names_file=str(tmp_path / "names"))) == right()
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", b"id,labels\np0,rust\np1,scab\np2,rust scab"),
        ("a.csv", b"id,labels\np0,rust\np1,scab\np2,rust | scab"),
        ("a.csv", b"id,labels\np0,['rust']\np1,['scab']\np2,\"['rust', 'scab']\""),
        ("train.csv", b"id,rust,scab\np0,1,0\np1,0,1\np2,1,1"),
        ("train.csv", b"id,rust,scab\np0,1.0,0.0\np1,0.0,1.0\np2,1.0,1.0"),
        ("train.csv", b"id,rust,scab\np0,TRUE,FALSE\np1,FALSE,TRUE\np2,TRUE,TRUE"),
        (
            "metadata.jsonl",
            b'{"id":"p0","labels":["rust"]}\n{"id":"p1","labels":["scab"]}\n'
            b'{"id":"p2","labels":["rust","scab"]}',
        ),
    ],
)
def test_several_labels_for_each_image(tmp_path, name, content):
    source = find(write_files(tmp_path, pictures("p{n}.jpg", range(3)) | {name: content}))
    assert (source.class_names, source.labels.tolist()) == (
        ("rust", "scab"),
        [[1, 0], [0, 1], [1, 1]],
    )


def test_a_test_list_takes_no_other_column_for_its_labels(tmp_path):
    train = table("id,breed,width", "{i},{c},8")
    write_files(
        tmp_path, KAGGLE | {"train.csv": train, "test.csv": table("id,site", "{i},{k}", HELD_OUT)}
    )
    assert labels_by_picture(find(tmp_path)) == right()
    assert labels_by_picture(find(tmp_path, "test")) == dict.fromkeys(HELD_OUT)


@pytest.mark.parametrize(
    "other",
    [
        {"names.json": b'{"cat": 0, "dog": 1}'},
        {"log.csv": b""},
        {"log.csv": table("epoch,phase", "{n},{c}")},
        {"README.md": table("", "{n}.jpg by {c}")},
        {"LICENSE.txt": table("", "{n}.jpg CC-BY by {c}")},
    ],
)
def test_a_table_of_something_else_changes_nothing(tmp_path, other):
    source = find(write_files(tmp_path, pictures("{n}.jpg") | other))
    assert labels_by_picture(source) == dict.fromkeys(TRAIN)
    assert next(iter(other)) in source.warnings[0]


def test_a_table_in_windows_1252(tmp_path, caplog):
    names = ("Gänseblümchen", "Größe", "Rose")
    rows = "Datei;Klasse\n" + "".join(f"p{n}.jpg;{names[n % 3]}\n" for n in TRAIN)
    source = find(write_files(tmp_path, FLAT | {"labels.csv": rows.encode("cp1252")}))
    assert labels_by_picture(source) == right(names=names)
    assert "is read as cp1252" in caplog.text


@pytest.mark.parametrize("names", [("-1", "0", "1"), ("EU", "NA", "SA")])
def test_classes_that_look_like_missing_values_stay(tmp_path, names):
    rows = "id,label\n" + "".join(f"p{n},{names[n % 3]}\n" for n in TRAIN)
    source = find(write_files(tmp_path, FLAT | {"train.csv": rows.encode()}))
    assert (labels_by_picture(source), source.class_names) == (right(names=names), names)


def test_a_bare_list_of_ids_keeps_its_first_row(tmp_path):
    labelled = write_files(tmp_path / "a", FLAT | {"labels.csv": table("", "p{n},{c}")})
    assert labels_by_picture(find(labelled)) == right()
    lists = {"train.txt": table("", "{c}/{n}"), "test.txt": table("", "{c}/{n}", HELD_OUT)}
    food = write_files(tmp_path / "b", pictures("images/{c}/{n}.jpg", range(18)) | lists)
    assert labels_by_picture(find(food)) == right()
    assert labels_by_picture(find(food, "test")) == right(HELD_OUT)


@pytest.mark.parametrize(
    ("column", "cells", "classes"),
    [
        ("tags", ("haze wood", "clear wood", "clear sea"), ("clear", "haze", "sea", "wood")),
        ("target", ("0 1", "1 2", "2"), ("0", "1", "2")),
        ("label", ("hot", "dog", "hot dog", "ice tea"), ("dog", "hot", "hot dog", "ice tea")),
    ],
)
def test_lists_are_told_from_names_with_spaces(tmp_path, column, cells, classes):
    rows = f"id,{column}\n" + "".join(f"p{n},{cells[n % len(cells)]}\n" for n in TRAIN)
    assert find(write_files(tmp_path, FLAT | {"a.csv": rows.encode()})).class_names == classes


@pytest.mark.parametrize(
    ("name", "label"), [("sample.csv", "daisy"), ("test.csv", "0"), ("predictions.csv", "{c}")]
)
def test_placeholders_and_predictions_do_not_label_the_test_images(tmp_path, name, label):
    files = pictures("train/{c}/{n}.jpg") | pictures("test/{n}.jpg", HELD_OUT)
    write_files(tmp_path, files | {name: table("id,label", "{n}," + label, HELD_OUT)})
    source = find(tmp_path, "test")
    assert source.labels is None
    assert name in source.warnings[0]
