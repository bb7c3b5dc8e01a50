"""Sizes that are not square or powers of two, and transparency, from the config to the scores."""

import logging
import re
import subprocess
import sys

import hypothesis
import jax
import numpy as np
import pytest
from hypothesis import strategies

import jaxgan
from jaxgan.data import sources
from jaxgan.data.images.resizing import Preprocess
from jaxgan.metrics.generative.neighbours import nearest
from jaxgan.metrics.generative.scorer import Scorer, _on_white
from jaxgan.models.gan.sizes import Pyramid
from jaxgan.settings import gan_sizes, scoring
from jaxgan.tasks.gan.task import GanTask
from jaxgan.training.workdir.stored import starting_weights
from tests import runs
from tests.data import samples
from tests.data.images.test_resizing import disc
from tests.tasks.classifier.samples import task_for, tiny_config, write_swatches

PLAIN = {"model.blocks": "plain", "model.attention": False}


def sized(height, width, changes=None):
    size = {"data.image_height": height, "data.image_width": width}
    return runs.tiny_gan(size | (changes or {}))


@pytest.mark.parametrize("changes", [{"folding": "products", "model.width": 128}, PLAIN])
@pytest.mark.parametrize("size", [(64, 48), (72, 72), (192, 256), (30, 2)])
def test_the_networks_take_the_shape(size, changes):
    facts = {"class_names": ["a", "b"], "channels": 4}
    task = GanTask(sized(*size, changes), facts, runs.first_devices(1))
    weights = task.state_shapes["average"].variables
    z, labels = np.zeros((2, 8), np.float32), np.zeros(2, np.int32)
    assert jax.eval_shape(task.renderer.apply, weights, z, labels).shape == (2, *size, 4)
    attends = [("attention" in each.params) for each in task.state_shapes.values() if each.params]
    assert attends == [changes is not PLAIN and size != (30, 2)] * 3


@hypothesis.given(strategies.integers(1, 4096), strategies.integers(1, 4096))
def test_a_size_is_refused_with_one_that_is_taken(height, width):
    hypothesis.assume(not Pyramid.of(height, width).is_usable)
    with pytest.raises(jaxgan.UserError, match="nearest size") as refusal:
        sized(height, width)
    better = tuple(map(int, re.findall(r"image_\w+=(\d+)", str(refusal.value))))
    assert gan_sizes.nearest_sizes(*better)[0] == better
    sized(*better)


def test_a_refusal_names_the_nearest_size_without_importing_jax():
    code = """
import sys, jaxgan
try:
    jaxgan.load_config("sagan.py", {"data.image_height": 64, "data.image_width": 50})
except jaxgan.UserError as error:
    print(error, "jax" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=runs.ROOT)
    assert "it can make is 64 x 48 px" in printed and printed.endswith("False\n")


def test_icons_train_in_portrait_and_the_model_grows(tmp_path, caplog):
    icons = {f"{n}.png": samples.encode(disc(20 + n, 20)) for n in range(8)}
    changes = PLAIN | {"steps": 1, "eval.features": "swd", "average.standing_batches": 0}
    changes |= {"data.source": str(samples.write_files(tmp_path / "icons", icons))}
    changes |= {"data.channels": 4, "data.in_memory": True}
    with caplog.at_level(logging.INFO, "jaxgan"):
        result = jaxgan.train(sized(16, 12, changes), tmp_path / "a", devices=runs.first_devices(1))
    assert "8 RGBA images without classes at 16 x 12 px" in caplog.text
    assert "The crop to 16 x 12 px removes" in caplog.text
    assert runs.logged(tmp_path / "a", "eval/swd_16px")[1] > 0
    assert result.model.sample(2).images.shape == (2, 16, 12, 4)

    config = sized(32, 24, changes | {"warm_start": str(tmp_path / "a")})
    given = starting_weights(GanTask(config, result.model.task.facts, runs.first_devices(1)))
    old = runs.saved_state(tmp_path / "a")["average.params.block1.conv.kernel"]
    np.testing.assert_array_equal(given["generator.params.block1.conv.kernel"][..., :16, :8], old)


def test_scores_see_alpha_but_not_the_colours_that_it_hides(tmp_path):
    icons = np.stack([np.roll(disc(16, 12), n, axis=0) for n in range(8)])
    repainted = np.where(icons[..., 3:] == 0, np.uint8([9, 200, 99, 0]), icons)
    on_white = np.stack([Preprocess((16, 12), 4)(Preprocess((16, 12), 3)(each)) for each in icons])

    def source(name, images):
        np.savez(tmp_path / f"{name}.npz", images=images)
        return sources.open_source(f"{tmp_path}/{name}.npz")

    settings, preprocess, real = scoring.defaults(), Preprocess((16, 12), 4), source("real", icons)
    settings.update(features="swd", batch_size=8)
    scorer = Scorer(settings, real, preprocess, runs.first_devices(1))
    assert scorer.score_source(source("repainted", repainted)).scalars["eval/swd"] == 0
    assert scorer.score_source(source("flat", on_white)).scalars["eval/swd"] > 0.1
    assert not nearest(repainted, real, preprocess, 1)[1].any()
    np.testing.assert_allclose(_on_white(repainted), on_white[..., :3], atol=1)


def test_the_classifier_takes_a_portrait_but_no_alpha(tmp_path):
    photos = write_swatches(tmp_path, 4)
    changes = {"data.image_height": 50, "data.image_width": 35, "model.weights": "none"}
    task = task_for(tiny_config(photos, **changes), jax.devices()[:1])
    (update,) = task.schedule()
    assert task.batch_shapes()["image"].shape == (8, 50, 35, 3)
    jax.eval_shape(update.apply, task.state_shapes, task.batch_shapes(), jax.random.key(0))
    for key, value, words in [("image_width", 24, "at least 32"), ("channels", 4, "on white")]:
        with pytest.raises(jaxgan.UserError, match=f"config.data.{key} is {value}.*{words}"):
            jaxgan.load_config("classifier.py:quick", {f"data.{key}": value})
