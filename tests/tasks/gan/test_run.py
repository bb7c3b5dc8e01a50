"""A tiny GAN through the real loop, and all that is done with the result."""

import json
import logging
import shutil

import numpy as np
import pytest
from etils import epath
from PIL import Image

import jaxgan
from jaxgan.cli.samples import sample_files
from jaxgan.cli.samples.sample_options import SampleOptions
from jaxgan.data.sources import open_source
from jaxgan.tasks.real_images import RealImages
from jaxgan.training.workdir import arrays
from jaxgan.training.workdir.checkpoints import Checkpoints
from jaxgan.training.workdir.stored import starting_weights
from tests import runs

pytestmark = pytest.mark.lengthy

# Everything that has state of its own, so that a resume must carry all of it.
RECIPE = {
    "critic_steps": 2,
    "loss": "relativistic",
    "penalty.lecam": 0.1,
    "penalty.r1": 0.5,
    "penalty.r2": 0.5,
    "penalty.every": 2,
    "augment.kinds": "colour,translation,cutout",
    "augment.flip": True,
    "augment.strength": 0.5,
    "augment.target": 0.7,
    "augment.ramp_images": 400,
    "eval.features": "swd",
    "eval.batch_size": 100,
}


def write_photos(folder, names):
    rng = np.random.default_rng(0)
    for name in names:
        (folder / name).mkdir(parents=True)
        for number in range(11):
            pixels = rng.integers(0, 256, (20, 24, 3), np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return folder


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), "abc")


def train(photos, workdir, **changes):
    config = runs.tiny_gan(RECIPE | {"data.source": str(photos)} | changes)
    jaxgan.train(config, workdir, devices=runs.first_devices(2))


@pytest.fixture(scope="module")
def workdir(photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(photos, folder)
    return folder


@pytest.fixture(scope="module")
def model(workdir):
    return jaxgan.load(workdir)


def test_the_workdir_has_what_a_run_promises(workdir):
    assert runs.logged(workdir, "updates/critic") == {1: 2, 2: 4, 3: 6, 4: 8}
    assert runs.logged(workdir, "updates/generator") == {1: 1, 2: 2, 3: 3, 4: 4}
    for key in ("eval/swd", "health/variety", "spectral_norm/critic"):
        assert list(runs.logged(workdir, key)) == [2, 4]
    for key in ("steps_per_second", "images_per_second", "gradient_norm/generator"):
        assert min(runs.logged(workdir, key).values()) > 0
    assert [path.name for path in sorted((workdir / "samples").iterdir())] == [
        "samples_0000002.png",
        "samples_0000004.png",
    ]
    assert json.loads((workdir / "config.json").read_text())["data"]["class_names"] == list("abc")


def test_a_resumed_run_equals_an_unbroken_one_and_reads_each_batch_once(
    workdir, photos, tmp_path, monkeypatch
):
    starts, batches = [], RealImages.batches
    monkeypatch.setattr(RealImages, "batches", lambda data, n: starts.append(n) or batches(data, n))
    shutil.copytree(workdir, tmp_path / "run")
    shutil.rmtree(tmp_path / "run/checkpoints/4")
    train(photos, tmp_path / "run")
    assert starts == [4]  # Two steps, in which only the two critic updates read.
    runs.assert_identical(runs.saved_state(tmp_path / "run"), runs.saved_state(workdir))
    for key in ("updates/critic", "loss/generator", "augment/strength", "penalty/r1", "eval/swd"):
        assert runs.logged(tmp_path / "run", key) == runs.logged(workdir, key)


def test_a_collapsed_generator_is_named_with_the_best_checkpoint(workdir, photos, tmp_path, caplog):
    shutil.copytree(workdir, tmp_path / "run")
    state = runs.saved_state(workdir)
    for player in ("generator", "average"):  # Saturates the last tanh.
        state[f"{player}.params.to_image.bias"] = np.full(3, 30, np.float32)
    with Checkpoints(epath.Path(tmp_path / "run"), keep=3) as checkpoints:
        checkpoints.save(5, state)
    with caplog.at_level(logging.WARNING):
        train(photos, tmp_path / "run", steps=6, **{"health.grace_steps": 0})
    assert "At step 6: The generator has collapsed" in caplog.text
    assert "The best checkpoint is step" in caplog.text


def test_a_critic_that_always_wins_is_said_to_have_memorised(model, workdir):
    table = runs.saved_state(workdir)

    def alarm(accuracy, step):
        changed = table | {"critic.stats.history.accuracy": np.float32(accuracy)}
        return model.task.diagnose(arrays.unflatten(model.task.state_shapes, changed), step).alarm

    assert "memorised" in alarm(0.995, step=1000)
    assert alarm(0.8, step=1000) == alarm(0.995, step=10) == ""


def test_a_warm_start_keeps_known_classes_and_adds_new_ones(workdir, model, tmp_path):
    photos = write_photos(tmp_path, ["c", "d"])
    config = runs.tiny_gan({"data.source": str(photos), "warm_start": str(workdir)})
    task = type(model.task)(config, model.task.open_data(config).facts, runs.first_devices(1))
    given, before = starting_weights(task), runs.saved_state(workdir)
    gamma = before["average.params.block1.norm1.gamma"]
    np.testing.assert_array_equal(
        given["generator.params.block1.norm1.gamma"], [gamma[2], gamma.mean(0)]
    )
    name = "critic.params.block2.conv1.kernel"
    np.testing.assert_array_equal(given[name], before[name])
    assert not any("optimizer_state" in name for name in given)

    config.model.width = 8
    with pytest.raises(jaxgan.UserError, match="do not fit this model"):
        starting_weights(type(task)(config, task.facts, task.devices))


def test_an_image_depends_only_on_its_seed_and_index(model, workdir):
    many, few = model.sample(130, seed=3), model.sample(7, seed=3)
    assert many.images.shape == (130, 32, 32, 3)
    np.testing.assert_array_equal(many.images[:7], few.images)
    elsewhere = jaxgan.load(workdir, devices=runs.first_devices(2)).sample(130, seed=3)
    assert abs(elsewhere.images.astype(int) - many.images).max() <= 1
    assert not np.array_equal(model.sample(7, seed=4).images, few.images)


def test_truncation_cuts_the_noise_off_without_piling_it_up(model):
    z = model.noise(range(500), truncation=0.5)
    assert abs(z).max() <= 0.5
    assert z.std() == pytest.approx(0.2838, abs=0.01)


def test_an_npz_and_a_folder_hold_the_same_samples(workdir, model, tmp_path):
    for out in ("s.npz", "folder"):
        flags = ["--per_class", 60, "--classes", "c,0", "--out", tmp_path / out]
        assert runs.run_command("sample", workdir, *flags) == 0
    wanted = model.sample(120, classes=["c", 0])
    with np.load(tmp_path / "s.npz") as file:
        np.testing.assert_array_equal(file["images"], wanted.images)
        assert file["labels"].tolist() == [2, 0] * 60
    np.testing.assert_array_equal(Image.open(tmp_path / "folder/a/0000119.png"), wanted.images[119])
    assert len(open_source(str(tmp_path / "folder"))) == 120


def test_a_class_name_cannot_lead_out_of_the_folder(workdir, tmp_path):
    model = jaxgan.load(workdir)
    model.task.facts["class_names"] = ["../up", "cat", "dog"]
    sample_files.write_samples(model, tmp_path / "out", SampleOptions(count=3))
    assert sorted(path.parent.name for path in tmp_path.rglob("*.png")) == ["_._up", "cat", "dog"]
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize(
    ("out", "flags", "columns", "rows", "frames"),
    [
        ("grid.png", [], 10, 3, 1),
        ("grid.PNG", ["--per_class", 2, "--classes", "b", "--truncation", 0.5], 2, 1, 1),
        ("walk.gif", ["--classes", "a"], 4, 1, 64),
        ("walk.webp", ["--count", 1], 1, 1, 64),
        ("real.png", ["--view", "real"], 10, 3, 1),
        ("maps.png", ["--view", "attention"], 6, 3, 1),
        ("progress.gif", ["--view", "progress"], 10, 3, 2),
    ],
)
def test_each_picture(workdir, tmp_path, out, flags, columns, rows, frames):
    assert runs.run_command("sample", workdir, "--out", tmp_path / out, *flags) == 0
    with Image.open(tmp_path / out) as picture:
        assert (picture.width // 34, (picture.height + 2) / 34) == (columns, rows)
        assert 1 + frames // 2 <= getattr(picture, "n_frames", 1) <= frames


def test_neighbours_are_captioned(workdir, tmp_path):
    flags = "--view", "neighbours", "--size", 96, "--gap", 0
    assert runs.run_command("sample", workdir, "--out", tmp_path / "near.png", *flags) == 0
    sheet = np.asarray(Image.open(tmp_path / "near.png"))
    assert sheet.shape[:2] == (3 * (96 + 32), 6 * 96) and np.ptp(sheet[96:128]) > 200


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "Say where the images go"),
        (["--out", "x.tiff"], "Name a .png"),
        (
            ["--out", "x.png", "--classes", "zebra"],
            "no class 'zebra'. Give 0 to 2, or a name: a, b",
        ),
        (["--out", "x.png", "--count", 10**6], "at most 65,536 samples"),
        (["--out", "x.npz", "--per_class", 0], "--per_class is 0"),
        (["--out", "x.png", "--truncation", -1], "truncation is -1"),
        (["--out", "x.png", "--prompt", "hi"], "--prompt has no meaning"),
        (["--out", "x.png", "--step", 3], "has no step 3. It has 2, 4"),
    ],
)
def test_mistakes_in_sampling(workdir, tmp_path, monkeypatch, capsys, flags, words):
    monkeypatch.chdir(tmp_path)
    assert runs.run_command("sample", workdir, *flags) == 2
    assert words in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


def test_evaluate_scores_a_model_and_its_sample_files_alike(workdir, photos, tmp_path, capsys):
    assert runs.run_command("evaluate", workdir, "--json") == 0
    of_model = json.loads(capsys.readouterr().out)
    assert of_model["eval/swd"] == pytest.approx(runs.logged(workdir, "eval/swd")[4], rel=1e-3)
    runs.run_command("sample", workdir, "--count", 32, "--out", tmp_path / "s.npz")
    flags = ["--source", photos, "--features", "swd", "--image_size", 32, "--json"]
    flags += ["--config.eval.real_samples=32", "--config.eval.batch_size=100"]
    assert runs.run_command("evaluate", tmp_path / "s.npz", *flags) == 0
    of_files = json.loads(capsys.readouterr().out)
    assert of_files["eval/swd"] == pytest.approx(of_model["eval/swd"], rel=1e-3)
