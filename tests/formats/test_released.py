"""What each released format version wrote still loads and resumes."""

import json
import pathlib
import tarfile

import numpy as np
import pytest

import jaxgan
from jaxgan.data.images.resizing import Preprocess
from jaxgan.io import files
from jaxgan.registry import TASKS
from jaxgan.training.workdir import arrays, best
from jaxgan.training.workdir.checkpoints import Checkpoints
from jaxgan.training.workdir.manifest import FORMAT_VERSION
from tests import runs
from tests.data import samples
from tests.data.images.test_resizing import disc
from tests.formats.make import FOLDER, STEPS, outputs

pytestmark = [pytest.mark.lengthy, pytest.mark.usefixtures("one_device")]

SINCE = {"stylegan2": 3, "r3gan": 3}
SINCE |= dict.fromkeys(["translation", "pix2pix", "heads", "modulated", "upscaling"], 4)
RELEASED = [
    f"{kind}-{version}"
    for kind, first in (dict.fromkeys(TASKS, 1) | SINCE).items()
    for version in range(first, FORMAT_VERSION + 1)
]


@pytest.fixture(params=RELEASED)
def released(request, tmp_path, monkeypatch):
    with tarfile.open(FOLDER / f"{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)  # The configs name their data by relative paths.
    return files.absolute(tmp_path)


@pytest.mark.parametrize("kind", ["workdir", "export"])
def test_a_model_gives_what_it_gave_then(released, kind):
    found = outputs(jaxgan.load(released / kind, devices=runs.first_devices(1)))
    np.testing.assert_allclose(found, np.load("outputs.npy"), rtol=1e-4, atol=1e-5)


def test_a_workdir_resumes_with_every_array_that_it_saved(released):
    workdir = released / "workdir"
    with Checkpoints(workdir) as checkpoints:
        saved = checkpoints.metadata(STEPS)["checksums"]
    assert sorted(map(arrays.checksum, runs.saved_state(workdir).values())) == sorted(
        saved.values()
    )
    longer = {"steps": STEPS + 1}
    config = jaxgan.train(
        None, workdir, "train", overrides=longer, devices=runs.first_devices(1)
    ).config
    state = runs.saved_state(workdir)
    counts = {int(x) for name, x in state.items() if name.endswith(".count") and "pool" not in name}
    assert counts == {STEPS + 1 + config.get("penalty", {}).get("separate", 0)}  # A lazy update.
    assert list(runs.logged(workdir, "steps_per_second"))[-2:] == [STEPS, STEPS + 1]


@pytest.fixture(
    params=[f"{n}-{v}" for n in ("few_images", "gutenberg", "labelled") for v in (1, 3)]
)
def scored(request, tmp_path, monkeypatch):
    """A scored run with its data, its commands and its samples, by the release of that format."""
    with tarfile.open(FOLDER / f"{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path / "then", filter="data")
    monkeypatch.chdir(tmp_path)  # Not the folder in which it was trained.
    return tmp_path / "then"


def stored(folder):
    return json.loads((folder / "workdir/config.json").read_text())


def test_a_scored_run_gives_its_samples_and_trains_on_from_its_workdir_alone(scored):
    _, _, _, name, *flags = json.loads((scored / "commands.json").read_text())["sample"]
    before, workdir = stored(scored), scored / "workdir"
    for model in (workdir, workdir / "best"):
        assert runs.run_command("sample", model, "--out", name, *flags) == 0
        if name.endswith(".txt"):
            assert pathlib.Path(name).read_text() == (scored / name).read_text()
        else:
            now, then = (np.load(each)["images"].astype(int) for each in (name, scored / name))
            assert abs(now - then).max() <= 1
    assert runs.run_command("evaluate", workdir) == 0
    assert runs.run_command("train", f"--workdir={workdir}", f"--config.steps={STEPS + 1}") == 0
    after = stored(scored)
    assert (after["format_version"], jaxgan.Result(workdir).step) == (FORMAT_VERSION, STEPS + 1)
    for key in ("vocabulary", "class_names"):
        assert after["data"].get(key) == before["data"].get(key)
    assert after["config"]["optimizer"].items() >= before["config"]["optimizer"].items()
    assert STEPS in [each.step for each in best.read_records(files.absolute(workdir))]


def test_its_own_command_resumes_a_run_though_the_recipe_has_changed(scored, monkeypatch):
    monkeypatch.chdir(scored)
    command = json.loads((scored / "commands.json").read_text())["train"]
    assert runs.run_command(*command, "--check") == 0


@pytest.mark.parametrize("scored", ["labelled-3"], indirect=True)
def test_an_earlier_fingerprint_still_tells_whether_the_images_have_changed(scored, capsys):
    check = "train", f"--workdir={scored / 'workdir'}", "--check"
    assert runs.run_command(*check) == 0
    assert " fingerprint" not in capsys.readouterr().err
    min(scored.glob("photos/*/*.png")).write_bytes(samples.png(99))
    assert runs.run_command(*check) == 2
    assert "the data's fingerprint" in capsys.readouterr().err


@pytest.mark.parametrize("scored", ["labelled-3"], indirect=True)
def test_a_stored_run_goes_on_with_a_layout_that_a_new_run_may_not_have(scored):
    (scored / "photos/splits.xlsx").write_bytes(b"PK")
    with pytest.raises(jaxgan.UserError, match=r"splits\.xlsx"):
        jaxgan.inspect(scored / "photos")
    assert runs.run_command("train", f"--workdir={scored / 'workdir'}", "--check") == 0


@pytest.mark.parametrize("scored", ["gutenberg-1"], indirect=True)
def test_a_text_that_is_now_read_otherwise_may_change_only_once(scored, capsys):
    workdir = scored / "workdir"
    config = jaxgan.Result(workdir).config
    config.data.text_column = ""  # As a user's own config has it.
    jaxgan.train(config, workdir)
    assert "reads the run's data otherwise" in capsys.readouterr().err
    assert stored(scored)["config"]["data"]["text_column"] == "none"
    (scored / "book.txt").write_text("the quick brown fox\n" * 99)
    with pytest.raises(jaxgan.UserError, match="the data's fingerprint"):
        jaxgan.train(None, workdir)


@pytest.mark.parametrize("scored", ["labelled-1"], indirect=True)
def test_stored_classes_win_over_folders_that_now_read_as_splits(scored):
    manifest, names = stored(scored), ["test_images", "train_images", "val_images"]
    for old, new in zip(manifest["data"]["class_names"], names, strict=True):
        (scored / "photos" / old).rename(scored / "photos" / new)
    manifest["data"]["class_names"] = names
    (scored / "workdir/config.json").write_text(json.dumps(manifest))
    assert jaxgan.inspect(scored / "photos")["classes"] != names
    for _ in range(2):  # The second time, it reads what the first stored.
        jaxgan.train(None, scored / "workdir", "train")
        assert (stored(scored)["data"]["class_names"], stored(scored)["data"]["examples"]) == (
            names,
            24,
        )


@pytest.mark.parametrize("released", [f"language-{FORMAT_VERSION}"], indirect=True)
def test_a_newer_version_is_refused(released, capsys):
    path = pathlib.Path("export/config.json")
    stored = json.loads(path.read_text())
    path.write_text(json.dumps(stored | {"format_version": FORMAT_VERSION + 1}))
    assert runs.run_command("evaluate", "export") == 2
    assert f"reads only up to {FORMAT_VERSION}. Upgrade jaxgan." in capsys.readouterr().err


@pytest.mark.parametrize("released", ["stylegan2-3"], indirect=True)
@pytest.mark.parametrize(("path", "rate"), [(2.0, 0.0025), (0.0, 0.002)])
def test_a_stored_rate_becomes_the_one_that_the_run_truly_had(released, path, rate):
    manifest = stored(released)
    manifest["config"]["penalty"]["path"] = path
    (released / "workdir/config.json").write_text(json.dumps(manifest))
    optimizer = jaxgan.Result(released / "workdir").config.optimizer
    assert (optimizer.generator_lr, optimizer.critic_lr) == (rate, 0.0025)


@pytest.mark.parametrize("released", ["gan-3", "stylegan2-3"], indirect=True)
def test_saved_latents_are_those_of_their_seeds(released, request):
    model = jaxgan.load(released / "export", devices=runs.first_devices(1))
    stored = model.load_latents(FOLDER / f"latents-{request.node.callspec.id}.npz")
    np.testing.assert_allclose(stored.values, model.latents("7,40", classes=3).values, atol=1e-5)
    assert list(stored.labels) == [3, 3]


def test_a_pack_of_padded_transparent_portraits_is_still_read():
    """It was packed from that disc, and is never to be made again."""
    preprocess = Preprocess((16, 12), 4, fit="pad")
    (found,) = samples.all_images(samples.open_source(FOLDER / "packed-rgba"), preprocess)
    np.testing.assert_allclose(found, preprocess(disc(40, 60)), atol=1)
