"""Real downloads, rebuilt from made pictures. Each is read right, or stops and has a cure."""

import json

import pytest

import jaxgan
from jaxgan.data import sources
from jaxgan.errors import UserError
from tests import runs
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
from tests.data.samples import png, write_files

EVERY, NONE = range(18), dict.fromkeys(TRAIN)
POOL, FLAT, FOLDERS = (
    pictures("images/p{n}.jpg", EVERY),
    pictures("p{n}.jpg"),
    pictures("{c}/p{n}.jpg"),
)
PARTITION = (
    b"image_id,partition\n"
    + "".join(f"p{n}.jpg,{(n >= 12) + (n >= 18)}\n" for n in range(20)).encode()
)
CELEBA = pictures("aligned/aligned/p{n}.jpg", range(20)) | {"list_eval_partition.csv": PARTITION}
ATTRIBUTES = (
    b"image_id,daisy,roses,tulips\n"
    + "".join(f"p{n}.jpg,{('1,-1,-1', '-1,1,-1', '-1,-1,1')[n % 3]}\n" for n in range(20)).encode()
)
PETS = {
    f"annotations/{name}.txt": b"#Image CLASS-ID SPECIES\n" + table("", "p{n} {c} 1 {k}", numbers)
    for name, numbers in {"list": EVERY, "trainval": TRAIN, "test": HELD_OUT}.items()
}
PARTS = pictures("images_part_1/p{n}.jpg", range(5)) | pictures(
    "images_part_2/p{n}.jpg", range(5, 12)
)


def column(name, train, held_out):
    rows = table(f"id,label,{name}", "p{n},{c}," + train) + table(
        "", "p{n},{c}," + held_out, HELD_OUT
    )
    return POOL | {"data.csv": rows}


def lists(train, held_out, line="p{n}.jpg {c}"):
    return POOL | {train: table("", line), held_out: table("", line, HELD_OUT)}


def trained_and_held_out(folder, **keys):
    data = samples.data_config(folder, **keys)
    opened = sources.open_training_source(data), sources.open_evaluation_source(data)
    return [each and labels_by_picture(each) for each in opened]


@pytest.mark.parametrize(
    "files",
    [
        column("Usage", "Training", "PublicTest"),
        column("is_valid", "False", "True"),
        column("is_training_img", "1", "0"),
        column("group", "TRAIN", "Validation"),
        lists("trainval.txt", "test.txt"),
        lists("TrainImages.txt", "TestImages.txt"),
        lists("meta/trainlist01.txt", "meta/testlist01.txt"),
        lists("images_variant_train.txt", "images_variant_val.txt"),
        lists("train.txt", "val.txt") | {"trainval.txt": table("", "p{n}.jpg {c}", EVERY)},
        lists("train_ids.lst", "val_ids.lst"),
        POOL
        | {
            "labels.csv": table("id,label", "p{n},{c}", EVERY),
            "test.txt": table("", "p{n}", HELD_OUT),
        },
        pictures("{c}/p {n}.jpg", EVERY)
        | {
            "splits.json": json.dumps(
                {"train": [f"p {n}" for n in TRAIN], "test": [f"p {n}" for n in HELD_OUT]}
            ).encode()
        },
        pictures("{c}/p {n}.jpg", EVERY) | {"val.txt": table("", "{c}/p {n}.jpg", HELD_OUT)},
    ],
)
def test_splits_are_honoured_however_they_are_spelt(tmp_path, files):
    write_files(tmp_path, files)
    assert trained_and_held_out(tmp_path) == [right(), right(HELD_OUT)]
    assert trained_and_held_out(tmp_path, use_labels=False) == [NONE, dict.fromkeys(HELD_OUT)]


@pytest.mark.parametrize("with_header", [True, False])
def test_a_partition_column_gives_splits_and_no_classes(tmp_path, with_header):
    bare = {"list_eval_partition.txt": PARTITION.partition(b"\n")[2].replace(b",", b" ")}
    write_files(tmp_path, CELEBA if with_header else pictures("img/p{n}.jpg", range(20)) | bare)
    source = find(tmp_path)
    assert (source.labels, source.split_sizes) == (None, {"train": 12, "val": 6, "test": 2})


def test_numbered_folders_are_in_numeric_order(tmp_path):
    source = find(write_files(tmp_path, pictures("{n}/sign.png")))
    assert source.class_names == tuple(map(str, TRAIN))


def test_a_json_file_gives_its_classes_in_its_order(tmp_path):
    labels = {"classes": CLASSES[::-1], "labels": {f"p{n}": 2 - n % 3 for n in TRAIN}}
    source = find(write_files(tmp_path, FLAT | {"labels.json": json.dumps(labels).encode()}))
    assert (labels_by_picture(source), source.class_names) == (right(), CLASSES[::-1])


# The files, what the refusal must name, and the keys that then give the truth.
STOPS = {
    "masks": (FLAT | pictures("p{i}_mask.png", HELD_OUT), "p0_mask.png", None),
    "masks by suffix": (FLAT | pictures("p{i}.png", HELD_OUT), r"p0\.png", None),
    "masks by another word": (
        pictures("{i}_sat.jpg") | pictures("{i}_mask.png", HELD_OUT),
        "0_mask",
        None,
    ),
    "masks in a folder": (
        pictures("colour/leaf{n}x.jpg", range(5, 17))
        | pictures("grey/leaf{n}x.jpg", range(5, 17))
        | {"grey/leaf5x.jpg": png(99)},
        "colour, grey",
        None,
    ),
    "masks in folders of their own": (
        pictures("PNGImages/p{n}.png") | pictures("PedMasks/x{i}.png", HELD_OUT),
        "PedMasks",
        None,
    ),
    "splits by numbers that name no image": (
        FOLDERS | {"train_test_split.txt": table("", "10{n} {k}")},
        "train_test_split.txt",
        None,
    ),
    "examples": (
        pictures("Dataset/{c}/{n}.jpg") | pictures("Examples/{c}.jpg", range(20, 23)),
        "Dataset/.*daisy",
        None,
    ),
    "parts": (PARTS, "images_part_1, images_part_2", None),
    "splits in a split": (
        pictures("train/train/{c}/{n}.png")
        | pictures("train/val/{c}/{n}.png", HELD_OUT)
        | {"test/0.png": png(20)},
        "further splits",
        None,
    ),
    "splits in names": (
        pictures("train_{n}.png") | pictures("test_{n}.png", HELD_OUT),
        "test, train",
        None,
    ),
    "vehicles": (
        {f"{('car', 'test', 'train')[n % 3]}/{n}.png": png(n) for n in TRAIN},
        "car lie beside",
        None,
    ),
    "wide table": (
        PARTS | {"meta.csv": table("spot,image_id,dx,sex", "s{n},p{n},{c},{k}")},
        "dx.*label_features",
        {"label_features": "dx"},
    ),
    "pets": (POOL | PETS, r"test\.txt has several columns", {"label_features": "2"}),
    "boxes": (
        CELEBA
        | {
            "list_attr.csv": ATTRIBUTES,
            "list_bbox.csv": table("image_id,x,y", "p{n}.jpg,{k},1{k}", range(20)),
        },
        "labels_file=list_attr.csv",
        {"labels_file": "list_attr.csv"},
    ),
    "no header": (
        FLAT | {"labels.csv": table("", "p{n}.jpg  0.{n}1   {c}")},
        "no header",
        {"label_features": "3"},
    ),
    "several numbers": (
        FLAT | {"train_list.txt": table("", "p{n}.jpg {k}") + b"p0.jpg 1 2"},
        r"train_list\.txt has more columns",
        None,
    ),
    "long row": (
        FLAT | {"train.csv": table("id,place,label", "p{n},Austin, Texas,{c}")},
        "Line 2 .* 4 cells",
        None,
    ),
    "missing or a class": (
        FLAT | {"train.csv": table("id,label", "p{n},{c}").replace(b"roses", b"NA")},
        "'NA'.*class_names_file",
        None,
    ),
    "unclear splits": (column("split", "1", "2"), "'split'.*which is which", None),
    "two splits at once": (
        lists("train.txt", "test.txt") | {"test.txt": table("", "p{n}.jpg {c}", range(11, 18))},
        "p11.jpg in several splits",
        None,
    ),
    "unknown list": (
        FOLDERS | {"queries.txt": table("", "p{n}.jpg", range(3))},
        "queries.txt names only 3 of 12",
        {"labels_file": "none"},
    ),
    "credits": (
        FOLDERS | {"by.csv": table("file,author", "p{n}.jpg,Ann") + b"p99.jpg,Bo"},
        "by.csv",
        {"labels_file": "none"},
    ),
    "captions": (
        FOLDERS | {"metadata.jsonl": table("", '{{"file_name": "p{n}.jpg", "text": "a {c}"}}')},
        "metadata.jsonl",
        {"labels_file": "none"},
    ),
    "unnamed column": (
        FLAT | {"a.csv": table("id,dx", "p{n},{c}")},
        "'dx' of a.csv",
        {"labels_file": "a.csv"},
    ),
    "COCO": (
        FOLDERS
        | {
            "coco.json": json.dumps(
                {"info": {}, "images": [{"file_name": f"p{n}.jpg"} for n in TRAIN]}
            ).encode()
        },
        "coco.json",
        {"labels_file": "none"},
    ),
    "workbook": (FOLDERS | {"splits.xlsx": b"PK\3\4"}, "splits.xlsx", {"labels_file": "none"}),
    "own predictions": (
        pictures("train/{c}/{n}.jpg")
        | pictures("test/t{n}.jpg", HELD_OUT)
        | {"results.csv": table("id,label", "t{n},{c}", HELD_OUT)},
        "results.csv labels only held-out",
        {"labels_file": "none"},
    ),
    "out-of-fold predictions": (
        FOLDERS | {"out_of_fold.csv": table("id,label", "p{n},{c}").replace(b"roses", b"daisy", 1)},
        "out_of_fold.csv disagree",
        {"labels_file": "none"},
    ),
}


@pytest.mark.parametrize("name", STOPS)
def test_evidence_stops_the_job_and_is_named_with_its_cure(tmp_path, name):
    files, message, cure = STOPS[name]
    write_files(tmp_path, files)
    with pytest.raises(UserError, match=f"(?s){message}.*--table"):
        find(tmp_path)
    if cure:
        assert labels_by_picture(find(tmp_path, **cure)) == right()


def test_a_table_is_written_for_a_refused_source_and_is_then_the_whole_truth(tmp_path, capsys):
    photos, out = write_files(tmp_path / "set", STOPS["examples"][0]), tmp_path / "labels.csv"
    assert runs.run_command("inspect", photos, "--table", out) == 0
    assert "Dataset/ would be one class" in capsys.readouterr().out
    header, *rows = out.read_text().splitlines()
    files = [row.partition(",")[0] for row in rows if row.startswith("Dataset")]
    edited = [
        f"{file},{file.split('/')[1]},{'val' if '/9.' in file else 'train'}" for file in files
    ]
    out.write_text("\n".join([header, *edited]))
    assert trained_and_held_out(photos, labels_file=str(out)) == [right({*TRAIN} - {9}), right([9])]
    out.write_text("\n".join([header, *edited, "Dataset/gone.jpg,daisy,train"]))
    with pytest.raises(UserError, match=r"gone\.jpg, which the source lacks"):
        find(photos, labels_file=str(out))


@pytest.mark.parametrize(
    "names", [("=1+1", "-x", "a|b"), ("NA", "nan", "1.0"), ("hot", "dog", "hot dog")]
)
def test_odd_names_stay_text_in_the_table_and_read_back(tmp_path, names):
    photos, out = samples.write_folder(tmp_path / "set", 12, names), tmp_path / "labels.csv"
    jaxgan.inspect(photos, table=out)
    assert not any(
        cell[:1] in "=+-@" for x in out.read_text().split("\n") for cell in x.split(",") if cell
    )
    assert labels_by_picture(find(photos, labels_file=str(out))) == right(names=names)
