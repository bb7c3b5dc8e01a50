"""Small generators with seeded weights, exported so that the commands can load them."""

import math

import numpy as np
import pytest
from etils import epath

from jaxgan.api.models import load as load_model
from jaxgan.tasks.gan.task import GanTask
from jaxgan.training.workdir import arrays, stored
from jaxgan.training.workdir.manifest import Manifest
from tests import runs

PLAIN = {"model.blocks": "plain", "model.attention": False, "model.spectral_norm": "none"}
_loaded = {}


def export_seeded(folder, overrides, class_names, channels):
    facts = {"class_names": class_names, "channels": channels, "fingerprint": ""}
    task = GanTask(runs.tiny_gan(PLAIN | overrides), facts, runs.first_devices(1))
    shapes, rng = task.state_shapes["average"].variables, np.random.default_rng(0)

    def values(name, shape):
        if name.endswith("kernel"):
            return rng.normal(size=shape) * (2 / math.prod(shape[:-1])) ** 0.5
        return name.endswith(("gamma", "variance")) + rng.uniform(-0.5, 0.5, shape)

    table = {name: np.float32(values(name, x.shape)) for name, x in arrays.flatten(shapes).items()}
    weights = stored.encode_weights(task, arrays.unflatten(shapes, table))
    (folder / stored.WEIGHTS_FILE).write_bytes(weights)
    Manifest(task.config, facts, "safetensors", 0).write(epath.Path(folder))
    return folder


@pytest.fixture(scope="session")
def icons(tmp_path_factory):
    """RGBA, taller than wide, and with class names in three scripts."""
    size = {"data.image_height": 24, "data.image_width": 16, "data.channels": 4}
    return export_seeded(tmp_path_factory.mktemp("icons"), size, ["cat", "пёс", "鳥"], 4)


@pytest.fixture(scope="session")
def grey(tmp_path_factory):
    """Without classes."""
    return export_seeded(tmp_path_factory.mktemp("grey"), {}, [], 1)


@pytest.fixture
def load(monkeypatch, tmp_path):
    """Loads each model once, on two devices, for the commands too: they then compile once."""
    monkeypatch.chdir(tmp_path)

    def load(path, step=None):
        if str(path) not in _loaded:
            _loaded[str(path)] = load_model(path, step, runs.first_devices(2))
        return _loaded[str(path)]

    monkeypatch.setattr("jaxgan.api.models.load", load)
    return load
