"""A stored run goes on with the batches, the pixels and the losses that its release gave it."""

import importlib
import inspect
import json

import numpy as np
import optax
import pytest

import jaxgan
from jaxgan.data.images.resizing import Preprocess
from jaxgan.tasks.language.task import LanguageTask
from jaxgan.training.workdir.manifest import FORMAT_VERSION
from tests import runs
from tests.data import samples
from tests.formats import pins
from tests.formats.make import FOLDER

VERSIONS = range(1, FORMAT_VERSION + 1)
# By module, the names that the first release exported or that its docs and configs gave.
RELEASED_NAMES = {
    "jaxgan": "Diverged Stopped UserError __version__ load load_config train",
    "jaxgan.main": "main",
    "jaxgan.settings.checks": "variant",
    "jaxgan.settings.gan": "defaults use_fashion_sample",
    "jaxgan.settings.language": "defaults",
    "jaxgan.settings.classifier": "defaults",
    "jaxgan.devices": "Devices.of Devices.by_rows Devices.split Devices.whole",
    "jaxgan.tasks.base": "Task.open_data Task.schedule Task.inherit Task.settling Task.served "
    "Model.signature",
    "jaxgan.tasks.player": "Player.params Player.stats Player.descend",
    "jaxgan.models.gan": "Generator Critic",
    "jaxgan.tasks.registry": "TASKS",
    "jaxgan.tasks.gan.losses": "LOSSES",
    "jaxgan.tasks.gan.model": "Samples.images Samples.labels GanModel.generate GanModel.sample "
    "GanModel.noise GanModel.class_names GanModel.z_dim",
    "jaxgan.tasks.language.model": "LanguageModel.sample",
    "jaxgan.tasks.classifier.model": "ClassifierModel.predict",
}
RELEASED_ARGUMENTS = {
    "load": "path step devices",
    "load_config": "name overrides",
    "train": "config workdir mode allow_changes eval_timeout devices",
}


@pytest.fixture(params=VERSIONS)
def version(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return request.param


@pytest.fixture
def pinned(version):
    return json.loads((FOLDER / f"next-{version}.json").read_text())


@pytest.mark.parametrize("task", pins.TASKS)
def test_the_next_batches_and_losses(task, version, pinned):
    manifest = pins.unpack(task, version)
    assert pins.next_checksums(manifest) == pinned[task]["checksums"]
    assert pins.next_losses(manifest.config) == pytest.approx(pinned[task]["losses"], rel=1e-4)


@pytest.mark.parametrize("source", pins.SOURCES)
@pytest.mark.parametrize("task", ["gan", "classifier"])
def test_the_order_of_each_kind_of_source(task, source, version, pinned):
    assert pins.next_ids(pins.unpack(task, version), source) == pinned[task]["ids"][source]


def test_a_packaged_config_resumes_on_records_in_the_stored_order(version, pinned):
    pins.unpack("gan", version)
    wanted = pinned["gan"]["losses on records"]
    assert pins.next_losses_on_records() == pytest.approx(wanted, rel=1e-4)
    with open("workdir/config.json") as file:
        assert json.load(file)["config"]["data"]["input_version"] == version


@pytest.mark.parametrize("resize", ["tfgan", "antialias"])
def test_the_first_releases_pixels(resize, tmp_path):
    stored = np.load(FOLDER / "pixels-1.npz")
    rows = [{"image": stored[f"jpeg_{n}"].tobytes()} for n in range(3)]
    source = samples.open_source(samples.write_records(tmp_path / "a", rows), input_version=1)
    found = samples.all_images(source, Preprocess(32, 3, resize))
    np.testing.assert_array_equal(found, [stored[f"{resize}_{n}"] for n in range(3)])


@pytest.mark.parametrize("module", RELEASED_NAMES)
def test_released_names_import(module):
    for name in RELEASED_NAMES[module].split():
        owner, _, member = name.partition(".")
        found = getattr(importlib.import_module(module), owner)
        assert not member or member in {*dir(found), *getattr(found, "__annotations__", ())}, name


@pytest.mark.parametrize("function", RELEASED_ARGUMENTS)
def test_released_arguments_keep_their_names_and_places(function):
    wanted = RELEASED_ARGUMENTS[function].split()
    found = list(inspect.signature(getattr(jaxgan, function)).parameters)
    assert found[:3] == wanted[:3] and set(found) >= set(wanted)


def test_a_task_may_use_and_override_the_released_names():
    class Old(LanguageTask):
        served = "model"

        def inherit(self, players, facts):
            return "inherited"

        def settling(self):
            return abs

    devices = runs.first_devices(1)
    task = Old(runs.tiny_lstm("unread"), {"vocabulary": "ab"}, devices)
    assert (task.warm_start({}, {}), task.finalizer()) == ("inherited", abs)
    assert task.inference_player == LanguageTask.served == "model"
    assert (devices.by_rows, devices.split) == (devices.batch_sharding, devices.shard_batch)
    sgd = optax.sgd(0.25)
    player = jaxgan.Player.create({"params": np.ones(1, np.float32)}, sgd)
    assert player.descend(np.ones(1, np.float32), sgd).params == 0.75
