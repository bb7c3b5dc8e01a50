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
from jaxgan.training.workdir.checkpoints import Checkpoints
from jaxgan.training.workdir.manifest import FORMAT_VERSION, Manifest
from tests import runs
from tests.data import samples
from tests.data.images.test_resizing import disc
from tests.formats.make import FOLDER, STEPS, outputs

RELEASED = [f"{task}-{version}" for task in TASKS for version in range(1, FORMAT_VERSION + 1)]
RELEASED += [f"{net}-{n}" for net in ("stylegan2", "r3gan") for n in range(3, FORMAT_VERSION + 1)]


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
        assert runs.saved_state(workdir).keys() == checkpoints.metadata(STEPS)["checksums"].keys()
    config = Manifest.read(workdir).config
    config.steps += 1
    jaxgan.train(config, workdir, "train", devices=runs.first_devices(1))
    counts = {int(x) for name, x in runs.saved_state(workdir).items() if name.endswith(".count")}
    assert counts == {STEPS + 1 + config.get("penalty", {}).get("separate", 0)}  # A lazy update.
    assert list(runs.logged(workdir, "steps_per_second"))[-2:] == [STEPS, STEPS + 1]


@pytest.mark.parametrize("released", ["gan-1"], indirect=True)
def test_a_run_resumes_with_its_own_command_though_the_recipe_was_revised(released):
    started = Manifest.read(released / "workdir").config
    overrides = {key: value for key, value in runs.TINY_GAN.items() if key != "revision"}
    overrides["penalty.every"] = 16  # The archive's, which is not the first revision's.
    for steps in (STEPS + 1, STEPS + 2):  # The second time, it reads what the first one stored.
        config = jaxgan.load_config("sagan.py:quick", overrides | {"steps": steps})
        assert config.optimizer.critic_lr != started.optimizer.critic_lr
        result = jaxgan.train(config, "workdir", "train", devices=runs.first_devices(1))
        assert result.step == steps
        assert (result.config.optimizer, result.config.penalty) == (
            started.optimizer,
            started.penalty,
        )

    # An override is a change, even when it gives the revised value.
    config.optimizer.critic_lr = config.optimizer.critic_lr
    with pytest.raises(jaxgan.UserError, match=r"config.optimizer.critic_lr: 0.001 -> 0.0014"):
        jaxgan.train(config, "workdir", "train", devices=runs.first_devices(1))


def test_a_newer_version_is_refused(released, capsys):
    path = pathlib.Path("export/config.json")
    stored = json.loads(path.read_text())
    path.write_text(json.dumps(stored | {"format_version": FORMAT_VERSION + 1}))
    assert runs.run_command("evaluate", "export") == 2
    assert f"reads only up to {FORMAT_VERSION}. Upgrade jaxgan." in capsys.readouterr().err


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
