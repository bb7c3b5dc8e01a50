"""The alarm for a generator that has fallen to a handful of pictures."""

import dataclasses

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest

from jaxgan.data.batches import evaluation_batches
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.sources import open_source
from jaxgan.tasks.gan.task import GanTask
from jaxgan.training.program import Program
from tests import runs


@pytest.fixture(scope="module")
def garments():
    source = open_source("builtin:fashion_mnist")
    return next(evaluation_batches(source, Preprocess(size=32, channels=1), batch_size=600))[
        "image"
    ]


class Album(nn.Module):
    """A generator that picks one of some pictures by z, and varies its brightness."""

    images: np.ndarray

    def __call__(self, z, labels, train):
        picked = jnp.asarray(self.images)[(jnp.abs(z[:, 0]) * 1e5).astype(int) % len(self.images)]
        return picked / 255 + 0.3 * jnp.tanh(z[:, 1, None, None, None]) - 0.5


def diagnose(real, shown, folder):
    np.savez(folder / "real.npz", images=real)
    config = runs.tiny_gan({"data.source": str(folder / "real.npz")})
    task = GanTask(config, GanTask.open_data(config).facts, runs.first_devices(1))
    state = Program(task).initial_state({})
    task.renderer = dataclasses.replace(task.renderer, generator=Album(shown))
    return task.diagnose(state, 1000)


def test_six_pictures_in_many_shades_raise_the_alarm_that_variety_misses(garments, tmp_path):
    report = diagnose(garments, garments[:6], tmp_path)
    assert "collapsed to a handful of pictures" in report.alarm
    assert report.scalars["health/variety"] > 0.5


def test_many_pictures_raise_none(garments, tmp_path):
    assert diagnose(garments, garments, tmp_path).alarm == ""


def test_six_pictures_raise_none_if_the_real_images_repeat_too(garments, tmp_path):
    assert diagnose(np.tile(garments[:6], (20, 1, 1, 1)), garments[:6], tmp_path).alarm == ""
