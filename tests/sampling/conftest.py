"""Small generators with seeded weights, and the commands' way of loading them."""

import functools

import pytest

from jaxgan.api import models
from tests import runs
from tests.exports.seeded import write_seeded_run

PLAIN = {"model.blocks": "plain", "model.attention": False, "model.spectral_norm": "none"}


@pytest.fixture(scope="session")
def icons(tmp_path_factory):
    """RGBA, taller than wide, and with class names in three scripts."""
    size = {"data.image_height": 24, "data.image_width": 16, "data.channels": 4}
    folder = tmp_path_factory.mktemp("icons")
    return write_seeded_run(folder, runs.tiny_gan(PLAIN | size), class_names=["cat", "пёс", "鳥"])


@pytest.fixture(scope="session")
def grey(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grey")
    return write_seeded_run(folder, runs.tiny_gan(PLAIN), class_names=[], channels=1)


@pytest.fixture(scope="session")
def load_once():
    """Keeps each model, and so its compiled programs."""
    on_two_devices = functools.cache(functools.partial(models.load, devices=runs.first_devices(2)))
    return lambda path, step=None: on_two_devices(str(path))


@pytest.fixture
def load(load_once, monkeypatch, tmp_path):
    """Also what the commands load with, in an empty working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(models, "load", load_once)
    return load_once
