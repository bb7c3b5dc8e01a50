"""From files through the real loop to a CSV, with a ResNet-18 at 32 px."""

import csv
import json
import logging
import pathlib
import shutil

import jax
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

import jaxgan
from configs.classifier import get_config
from jaxgan.errors import UserError
from jaxgan.pretrained.timm_weights import load_timm
from tests.data.samples import encode, write_records
from tests.pretrained.timm_files import timm_tensors
from tests.runs import assert_identical, first_devices, logged, run_command, saved_state
from tests.tasks.classifier.samples import (
    COLOURS,
    swatch,
    task_for,
    tiny_config,
    write_download,
    write_swatches,
)

pytestmark = [pytest.mark.lengthy, pytest.mark.usefixtures("one_device")]

FLAGS = ("ETT - Abnormal", "NGT - Normal", "Swan Ganz Catheter Present")


def train(config, workdir, mode="train_and_eval"):
    jaxgan.train(config, workdir, mode, devices=first_devices(1))
    return workdir


def predict(model, source, folder, *flags):
    assert run_command("predict", model, source, "--out", folder / "out.csv", *flags) == 0
    with (folder / "out.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workflow")
    safetensors.numpy.save_file(timm_tensors("resnet18"), folder / "model.safetensors")
    yield folder
    shutil.rmtree(folder)  # Checkpoints of a ResNet are large.


def head_only(source, root):
    changes = {"model.weights": str(root), "model.freeze": "backbone", "steps": 12}
    return tiny_config(source, **changes, **{"rate.ramp_epochs": 0.0})


@pytest.fixture(scope="module")
def colours(root):
    """A run on a folder of swatches, and what it said."""
    logger, handler = logging.getLogger("jaxgan"), logging.FileHandler(root / "colours.log")
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        return train(head_only(write_swatches(root / "swatches", 20), root), root / "colours")
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        handler.close()


def test_it_learns_and_is_scored_on_images_that_it_says_it_holds_out(colours, root):
    assert "6 of the 60 images are held out" in (root / "colours.log").read_text()
    assert logged(colours, "eval/examples") == {12: 6}
    assert logged(colours, "eval/accuracy") == logged(colours, "eval/macro_f1") == {12: 1}
    assert [entry["name"] for entry in logged(colours, "eval/classes")[12]] == list(COLOURS)
    assert Image.open(colours / "samples/confusion_0000012.png").height > 3 * 48


def test_a_frozen_backbone_keeps_its_weights_and_statistics(colours, root):
    weights = jax.device_get(jaxgan.load(colours).weights)
    trained = {kind: tree["backbone"] for kind, tree in weights.items()}
    np.testing.assert_equal(trained, load_timm("resnet18", str(root)).variables)


def test_evaluate_scores_another_source(colours, tmp_path, capsys):
    wrong = write_swatches(tmp_path, 3, {"red": COLOURS["red"], "blue": COLOURS["green"]})
    assert run_command("evaluate", colours, "--source", wrong, "--json") == 0
    assert json.loads(capsys.readouterr().out)["eval/accuracy"] == 0.5


def test_mistakes_come_surest_first(colours, tmp_path, capsys):
    wrong = write_swatches(tmp_path / "a", 3, {"red": COLOURS["red"], "blue": COLOURS["green"]})
    assert run_command("evaluate", colours, "--source", wrong, "--mistakes", tmp_path / "m") == 0
    assert "higher is better" in capsys.readouterr().out
    _, *rows = csv.reader((tmp_path / "m/mistakes.csv").read_text().splitlines())
    assert sorted(row[:3] for row in rows) == [
        [f"blue/0{n}.png", "blue", "green"] for n in range(3)
    ]
    sureness = [float(row[3]) for row in rows]
    assert sureness == sorted(sureness, reverse=True) and sureness[-1] > 1 / 3
    assert np.asarray(Image.open(tmp_path / "m/mistakes.png"))[80, 80].argmax() == 1


def test_the_sample_in_a_download_is_followed(colours, tmp_path, capsys):
    wanted, download = write_download(tmp_path / "download"), tmp_path / "download"
    archive = shutil.make_archive(str(tmp_path / "zips/all"), "zip", download)
    for source in (download, download / "test_images", archive):
        assert predict(colours, source, tmp_path) == wanted
    train = download / "train_images"
    assert run_command("predict", colours, train, "--out", tmp_path / "none.csv") == 2
    assert "--like none" in capsys.readouterr().err and not (tmp_path / "none.csv").exists()
    assert predict(colours, train, tmp_path, "--like=none")[1] == ["00000.png", "blue"]


def test_uneven_classes_get_a_hint(tmp_path):
    source = write_swatches(tmp_path, 12, {"red": COLOURS["red"]})
    write_swatches(tmp_path, 2, {"blue": COLOURS["blue"]})
    plain, weighted = (task_for(tiny_config(source, class_weights=x)) for x in ("", "balanced"))
    assert "class_weights=balanced" in plain.evaluator().advice and not weighted.evaluator().advice


def test_every_image_of_a_folder_is_predicted_once_in_order(colours, tmp_path):
    expected = {f"{index:02}.png": list(COLOURS)[index % 3] for index in range(9)}
    expected |= {"=2+2.png": "red", "deep/er/花, 1.png": "blue"}
    for name, colour in expected.items():
        (tmp_path / "new" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(swatch(COLOURS[colour], seed=99)).save(tmp_path / "new" / name)
    rows = [[name.replace("=", "'="), colour] for name, colour in expected.items()]
    assert predict(colours, tmp_path / "new", tmp_path) == [["id", "label"], *rows]


def test_records_get_class_numbers_although_the_model_has_names(colours, tmp_path):
    numbers = [2, 0, 1, 1, 0]
    images = [encode(swatch(list(COLOURS.values())[number])) for number in numbers]
    records = [{"image": image, "id": b"z%d" % -index} for index, image in enumerate(images)]
    rows = predict(colours, write_records(tmp_path / "00.tfrec", records), tmp_path)
    assert rows[1:] == [[f"z{-index}", str(number)] for index, number in enumerate(numbers)]


def test_a_bad_image_stops_prediction_and_leaves_the_old_file(colours, tmp_path, capsys):
    source = pathlib.Path(write_swatches(tmp_path / "images", 1))
    (source / "red/cut.png").write_bytes(encode(swatch(COLOURS["red"]))[:99])
    (tmp_path / "out.csv").write_text("earlier")
    assert (
        run_command("predict", colours, source, "--out", tmp_path / "out.csv", "--overwrite") == 2
    )
    assert "cut.png" in capsys.readouterr().err
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_python_predicts_images_of_any_size_and_refuses_floats(colours):
    model = jaxgan.load(colours)
    images = [swatch(colour, shape=(20 + 30 * n, 50)) for n, colour in enumerate(COLOURS.values())]
    probabilities = model.predict(images)
    assert probabilities.argmax(axis=1).tolist() == [0, 1, 2]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)
    with pytest.raises(UserError, match="takes uint8 images"):
        model.predict([images[0] / 255])
    with pytest.raises(UserError, match="Put a single image in a list"):
        model.predict(images[0])


def kaggle_config(root, steps):
    """The default recipe, shrunk, with every kind of augmentation."""
    config = get_config()
    config.update(steps=steps, batch_size=8, log_every=1)
    config.data.update(source=str(root / "tfrecords-jpeg-40x40"), image_size=32)
    config.model.update(backbone="resnet18", weights="none")
    config.augment.update(min_crop=0.7, jitter=0.2)
    return config


@pytest.fixture(scope="module")
def kaggle(root):
    for split, count in {"train": 20, "val": 5, "test": 11}.items():
        records = []
        for index in range(count):
            image = encode(
                swatch(list(COLOURS.values())[index % 3], [index, count], (40, 40)), "JPEG"
            )
            label = {} if split == "test" else {"class": index % 3}
            records.append({"image": image, "id": b"%s%x" % (split.encode(), 99 - index), **label})
        write_records(root / f"tfrecords-jpeg-40x40/{split}/00-40x40-{count}.tfrec", records)
    return train(kaggle_config(root, 4), root / "kaggle")


def test_a_resumed_run_equals_an_unbroken_one(kaggle, root):
    train(kaggle_config(root, 2), root / "resumed", "train")
    resumed = train(kaggle_config(root, 4), root / "resumed", "train")
    for key in ("loss", "learning_rate"):
        assert logged(resumed, key) == logged(kaggle, key)
    assert len(set(logged(kaggle, "loss").values())) == 4
    assert_identical(saved_state(resumed), saved_state(kaggle))


def test_kaggles_folders_give_a_submission(kaggle, root, tmp_path):
    assert logged(kaggle, "eval/split") == {4: "val"}
    assert logged(kaggle, "eval/examples") == {4: 5}
    header, *rows = predict(kaggle, root / "tfrecords-jpeg-40x40", tmp_path, "--split=test")
    assert header == ["id", "label"]
    assert [name for name, _ in rows] == [f"test{99 - index:x}" for index in range(11)]
    assert {label for _, label in rows} <= set("012")


def test_records_written_by_others_are_predicted(kaggle, real_data, tmp_path):
    _, *rows = predict(kaggle, real_data / "tfrecords/kaggle-style-made/test", tmp_path)
    assert len(rows) == len({name for name, _ in rows}) == 20


def test_flags_are_learnt_and_submitted_as_probabilities(root, tmp_path):
    flags = np.arange(48)[:, None] >> np.arange(3) & 1  # Each flag lights a colour channel.
    records = [
        {"image": encode(swatch(30 + 190 * row, n)), "StudyInstanceUID": b"1.2.826.%d" % n}
        for n, row in enumerate(flags)
    ]
    labelled = [
        record | dict(zip(FLAGS, row, strict=True))
        for record, row in zip(records, flags.tolist(), strict=True)
    ]
    config = head_only(write_records(tmp_path / "00-32.tfrec", labelled[:32]), root)
    config.data.eval_source = str(write_records(tmp_path / "01-16.tfrec", labelled[32:]))
    workdir = train(config, root / "ranzcr")
    assert logged(workdir, "eval/mean_auc")[12] > 0.9

    unlabelled = write_records(tmp_path / "02-16.tfrec", records[32:])
    header, *rows = predict(workdir, unlabelled, tmp_path)
    assert header == ["StudyInstanceUID", *FLAGS]
    assert [row[0] for row in rows] == [f"1.2.826.{n}" for n in range(32, 48)]
    probabilities = np.array([row[1:] for row in rows], float)
    assert probabilities[7].sum() > 1.5 > probabilities[0].sum()  # All the flags, and none.
