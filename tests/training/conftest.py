"""The loop is tested with the task that compiles quickest: a tiny LSTM."""

import shutil

import pytest

import jaxgan
from tests import runs


@pytest.fixture(scope="session")
def text(tmp_path_factory):
    return runs.write_text(tmp_path_factory.mktemp("text") / "words.txt")


@pytest.fixture(scope="session")
def train(text):
    def train(workdir, overrides=None, *args, **options):
        options.setdefault("devices", runs.first_devices(2))
        jaxgan.train(runs.tiny_lstm(text, overrides), workdir, *args, **options)

    return train


@pytest.fixture(scope="session")
def unbroken(train, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("unbroken")
    train(workdir)
    return workdir


@pytest.fixture
def finished(unbroken, tmp_path):
    """A copy, to do harm to. It has steps 4, 8 and 12."""
    return shutil.copytree(unbroken, tmp_path / "run")
