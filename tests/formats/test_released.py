"""What each released format version wrote still loads and resumes."""

import json
import pathlib
import tarfile

import numpy as np
import pytest

import jaxgan
from jaxgan.io import files
from jaxgan.registry import TASKS
from jaxgan.training.workdir.checkpoints import Checkpoints
from jaxgan.training.workdir.manifest import FORMAT_VERSION, Manifest
from tests import runs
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


def test_a_newer_version_is_refused(released, capsys):
    path = pathlib.Path("export/config.json")
    stored = json.loads(path.read_text())
    path.write_text(json.dumps(stored | {"format_version": FORMAT_VERSION + 1}))
    assert runs.run_command("evaluate", "export") == 2
    assert f"reads only up to {FORMAT_VERSION}. Upgrade jaxgan." in capsys.readouterr().err
