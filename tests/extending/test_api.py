"""The public functions, as a script calls them."""

import importlib.resources
import importlib.util
import json
import logging
import os
import re

import numpy as np
import pytest

import jaxgan
from jaxgan import UserError
from tests import runs
from tests.tasks.classifier.samples import COLOURS, swatch, write_swatches

pytestmark = pytest.mark.lengthy

LABELS = np.arange(24) % 3
IMAGES = np.stack([swatch(list(COLOURS.values())[n], i, (16, 16)) for i, n in enumerate(LABELS)])
DATA = {"images": IMAGES, "labels": LABELS, "class_names": list(COLOURS)}
SETTINGS = {"steps": 6, "log_every": 1, "batch_size": 8, "data.image_size": 16, "penalty.r1": 0.0}
SETTINGS |= {"checkpoint_every": 6, "eval_every": 2, "penalty.r2": 0.0, "model.options.hidden": 8}
SETTINGS |= {"eval.samples": 16, "eval.real_samples": 16, "eval.batch_size": 8}
SETTINGS |= {"optimizer.schedule": "constant"}  # So that `steps` can be raised.


def config(changes=None):
    return jaxgan.load_config(runs.ROOT / "examples/own_network.py", SETTINGS | (changes or {}))


def train(workdir, changes=None, **options):
    options = {"data": DATA, "devices": runs.first_devices(1)} | options
    return jaxgan.train(config(changes), workdir, **options)


@pytest.fixture(scope="module")
def rows():
    return []


@pytest.fixture(scope="module")
def whole(tmp_path_factory, rows):
    return train(tmp_path_factory.mktemp("whole"), callback=lambda row: rows.append(row) or 1)


def test_the_result_and_the_callback_have_the_rows_of_the_workdir(whole, rows):
    assert whole.history == rows == runs.logged(whole.workdir)
    assert whole.step == 6  # Only True stops a run, not a count such as `file.write` returns.
    scores = runs.logged(whole.workdir, whole.best["metric"])
    assert (whole.best["step"], whole.best["score"]) == min(scores.items(), key=lambda x: x[1])
    assert jaxgan.Result(whole.best["path"]).step == whole.best["step"]
    assert whole.model.sample(2, classes="Green").labels.tolist() == [1, 1]


def test_a_plot_has_a_line_for_each_key(whole):
    losses, scores = whole.plot().axes
    lines = {line.get_label(): dict(line.get_xydata()) for line in losses.lines + scores.lines}
    assert lines.keys() >= {"loss/critic", "loss/generator", whole.best["metric"]}
    assert lines == {key: runs.logged(whole.workdir, key) for key in lines}
    with pytest.raises(UserError, match="no number 'lose'.*loss/critic"):
        whole.plot("lose")


def test_a_run_that_the_callback_ends_is_continued_exactly(whole, tmp_path):
    def faulty(row):
        return 1 / (row["step"] - 3)

    assert train(tmp_path, callback=lambda row: np.True_).step == 1
    assert train(tmp_path, callback=lambda row: whole.best["metric"] in row).step == 2
    with pytest.raises(ZeroDivisionError):
        train(tmp_path, callback=faulty)
    assert jaxgan.Result(tmp_path).step == 3
    metric = train(tmp_path).best["metric"]
    assert runs.logged(tmp_path, metric).items() >= runs.logged(whole.workdir, metric).items()
    runs.assert_identical(runs.saved_state(tmp_path), runs.saved_state(whole.workdir))


def test_changed_arrays_are_noticed(whole):
    one_pixel = IMAGES.copy()
    one_pixel[17, 5, 5, 1] ^= 1
    for change in ({"images": one_pixel}, {"labels": np.roll(LABELS, 1)}):
        with pytest.raises(UserError, match="the data's fingerprint"):
            train(whole.workdir, data=DATA | change)


def test_a_run_on_arrays_resumes_from_a_file_of_them_and_leaves_its_config_alone(tmp_path, capsys):
    given = config({"steps": 1})
    options = {"mode": "train", "devices": runs.first_devices(1)}
    jaxgan.train(given, tmp_path / "run", data=DATA, quiet=True, **options)
    assert given == config({"steps": 1}) and capsys.readouterr().err == ""
    np.savez(tmp_path / "same.npz", **DATA)
    train(
        tmp_path / "run", {"steps": 2, "data.source": tmp_path / "same.npz"}, data=None, **options
    )
    assert "step 2/2" in capsys.readouterr().err
    assert not logging.getLogger("jaxgan").handlers


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"images": IMAGES, "label": LABELS}, "has the keys"),
        ({"images": IMAGES, "class_names": ["a"]}, "has the keys"),
        ((IMAGES, LABELS), "do not make one array"),
        ([IMAGES[0], IMAGES[1, :8]], "do not make one array"),
        (DATA | {"labels": LABELS[1:]}, "24 images, but `labels`"),
        (IMAGES.transpose(1, 2, 3, 0), "height, width, channels"),
        (IMAGES / 255, "pixel_range"),
    ],
)
def test_bad_arrays_are_refused_before_anything_is_written(data, words, tmp_path):
    with pytest.raises(UserError, match=words):
        train(tmp_path / "run", data=data)
    assert not (tmp_path / "run").exists()


def test_a_text_model_takes_no_images_but_any_task_takes_batches(tmp_path):
    class Repeated:
        facts = {"vocabulary": "\nab", "training_characters": 8}  # noqa: RUF012

        def batches(self, start):
            while True:
                yield dict.fromkeys(["source", "target"], np.ones((8, 8), np.int32))

    lstm = runs.tiny_lstm("unread", {"eval.prompt": "a"})
    with pytest.raises(UserError, match="'language' reads no images"):
        jaxgan.train(lstm, tmp_path, data=DATA)
    result = jaxgan.train(lstm, tmp_path, "train", data=Repeated(), devices=runs.first_devices(1))
    losses = list(runs.logged(tmp_path, "loss").values())
    assert losses[-1] < losses[0] and result.best is None and "<pre>a" in result._repr_html_()


def test_evaluate_gives_the_scores_that_training_logged(whole, tmp_path):
    with pytest.raises(UserError, match="got its images from Python"):
        jaxgan.evaluate(whole.workdir)
    metric = whole.best["metric"]
    scores = jaxgan.evaluate(jaxgan.export(whole.workdir, tmp_path / "out"), DATA)
    assert scores["step"] == 6
    assert scores[metric] == pytest.approx(runs.logged(whole.workdir, metric)[6], rel=1e-3)


def test_evaluate_compares_folders_as_the_command_does(tmp_path, capsys):
    real = write_swatches(tmp_path / "real", 6)
    grey = write_swatches(tmp_path / "grey", 18, {"grey": (99, 99, 99)})
    scores = jaxgan.evaluate(tmp_path / "grey", real, features="swd", image_size=16)
    flags = [f"--source={real}", "--features=swd", "--image_size=16", "--json"]
    assert runs.run_command("evaluate", grey, *flags) == 0
    assert json.loads(capsys.readouterr().out) == scores
    with pytest.raises(UserError, match="name the real ones"):
        jaxgan.evaluate(grey)


def test_arrays_are_inspected_and_packed(tmp_path):
    names = np.array(list(COLOURS), object)[LABELS]  # As pandas has them.
    floats = {"images": IMAGES / 255, "labels": names}
    packed = jaxgan.pack(floats, tmp_path / "packed", np.int64(8), pixel_range="0:1")
    assert packed["splits"] == {"train": 24}
    found = jaxgan.inspect(packed["path"], out=tmp_path / "preview.png")
    assert (found["classes"], found["class_counts"]) == (list(COLOURS), [8, 8, 8])
    assert (tmp_path / "preview.png").exists()
    with pytest.raises(UserError, match="Did you mean config.data.split"):
        jaxgan.inspect(DATA, splits="test")
    with pytest.raises(UserError, match="inside the source"):
        jaxgan.pack(tmp_path / "packed", tmp_path / "packed/again", 8)


@pytest.mark.skipif(not importlib.util.find_spec("libtpu"), reason="needs the `tpu` extra")
def test_an_own_network_is_planned_and_the_environment_stays():
    before = dict(os.environ)
    plan = jaxgan.plan(config(), "v5e-8")
    assert plan["fits"] and plan["batch_per_device"] == 1 and dict(os.environ) == before


def test_plan_checks_its_arguments():
    with pytest.raises(UserError, match="v5e-7"):
        jaxgan.plan(config(), "v5e-7")


def test_the_reference_names_every_export():
    named = set(re.findall(r"`(?:jaxgan\.)?(\w+)[`(]", (runs.ROOT / "docs/api.md").read_text()))
    assert set(jaxgan.__all__) <= named
    assert all(getattr(jaxgan, name) for name in jaxgan.__all__)
    assert importlib.resources.files("jaxgan").joinpath("py.typed").is_file()
