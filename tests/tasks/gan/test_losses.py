"""Losses, penalties and augmentation, against values worked out by hand."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxgan.settings import gan, loading
from jaxgan.tasks.gan import losses
from jaxgan.tasks.gan.augment.diffaugment import augment, mirror
from jaxgan.tasks.gan.critic import Verdict, first_history
from jaxgan.tasks.gan.fakes import Examples, Pair
from jaxgan.tasks.gan.task import GanTask
from jaxgan.tasks.player import Player
from tests import runs
from tests.tasks.gan import golden

LOG3 = math.log(3)


@pytest.mark.parametrize(
    ("name", "real", "fake", "critic", "generator"),
    [
        ("hinge", [2, 0.25], [-3, 0.5], [0, 2.25], [3, -0.5]),
        ("wasserstein", [2, 0.25], [-3, 0.5], [-5, 0.25], [3, -0.5]),
        # The sigmoid of log 3 is three quarters.
        ("non_saturating", [LOG3], [LOG3], [-math.log(3 / 16)], [-math.log(3 / 4)]),
        ("relativistic", [1 + LOG3], [1], [-math.log(3 / 4)], [-math.log(1 / 4)]),
    ],
)
def test_each_loss(name, real, fake, critic, generator):
    logits, loss = (np.float32(real), np.float32(fake)), losses.LOSSES[name]
    np.testing.assert_allclose(loss.critic(*logits), critic, rtol=1e-6)
    np.testing.assert_allclose(loss.generator(*logits), generator, rtol=1e-6)


class Linear(nn.Module):
    """A critic whose slope is its weights, whatever the image."""

    dtype: type

    def __call__(self, images, labels, train):
        slope = self.get_variable("params", "slope").astype(self.dtype)
        return (images.astype(self.dtype) * slope).sum(axis=(1, 2, 3), dtype=jnp.float32)


def builder_for(settings, devices, dtype=jnp.float32):
    config = gan.defaults()
    loading.customise(config, settings)
    builder = GanTask(config, GanTask.assumed_facts(config), devices).builder
    builder.critic = Linear(dtype)
    return builder


def flat_images(value):
    return Examples(np.full((8, 8, 8, 1), value, np.float32), np.zeros(8, np.int32))


@pytest.mark.parametrize(("count", "dtype"), [(1, jnp.float32), (8, jnp.bfloat16)])
@pytest.mark.parametrize(
    ("penalty", "regularize", "added"),
    [
        ({"gradient": 10.0}, False, 10 * (4 - 1) ** 2),
        ({"r1": 0.5, "every": 4}, True, 0.5 * 4 * 4**2 / 2),
        ({"r2": 0.25, "every": 2}, True, 0.25 * 2 * 4**2 / 2),
        ({"r1": 0.5}, False, 0),
        ({"lecam": 0.5}, False, 0.5 * ((8 - -1) ** 2 + (2 - -4) ** 2)),
    ],
)
def test_each_penalty_as_the_critic_pays_it(penalty, regularize, added, count, dtype):
    devices = runs.first_devices(count)
    builder = builder_for({"loss": "wasserstein", "penalty": penalty}, devices, dtype)
    past = first_history() | {"real_logit": 2.0, "fake_logit": -1.0}
    critic = Player({"slope": np.full((8, 8, 1), 0.5, np.float32)}, {"history": past})  # Norm 4.
    real, fake = devices.scatter((flat_images(0.25), flat_images(-0.125)))  # Logits 8 and -4.
    step = builder.step(lazy="critic" * regularize)
    found = jax.jit(lambda *inputs: golden.loss(step, "critic", *inputs))(
        {"critic": critic}, real, fake
    )
    assert found.value == pytest.approx(-12 + added)
    assert found.metrics["loss/critic"] == -12


def test_the_gradient_penalty_of_a_dead_critic_has_a_gradient():
    step = builder_for({"penalty.gradient": 1.0}, runs.first_devices(1)).step()

    def loss(slope):
        state = {"critic": Player({"slope": slope}, {})}
        return golden.loss(step, "critic", state, flat_images(1), flat_images(0)).value

    assert np.isfinite(jax.jit(jax.grad(loss))(np.zeros((8, 8, 1), np.float32))).all()


IMAGES = np.random.default_rng(0).uniform(0.1, 1, (64, 16, 16, 3)).astype(np.float32)
KINDS = ("colour", "translation", "cutout")
augmented = jax.jit(augment, static_argnums=2)


@given(st.integers(0, 1000))
def test_translation_moves_each_image_by_at_most_an_eighth(seed):
    moved = augmented(IMAGES[:4], jax.random.key(seed), ("translation",), 1.0)
    for before, after in zip(IMAGES, np.asarray(moved), strict=False):
        padded = np.pad(before, ((2, 2), (2, 2), (0, 0)))
        views = [padded[y : y + 16, x : x + 16] for y in range(5) for x in range(5)]
        assert any(np.array_equal(view, after) for view in views)


@given(st.integers(0, 1000))
def test_cutout_blanks_at_most_a_quarter_and_keeps_the_rest(seed):
    cut = np.asarray(augmented(IMAGES, jax.random.key(seed), ("cutout",), 1.0))
    blank = (cut == 0).mean(axis=(1, 2, 3))
    assert blank.min() >= 1 / 16 and blank.max() == 1 / 4
    assert np.array_equal(cut[cut != 0], IMAGES[cut != 0])


@pytest.mark.parametrize(("strength", "least", "most"), [(0.0, 0, 0), (0.5, 20, 44), (1.0, 64, 64)])
def test_strength_is_the_chance_of_a_change(strength, least, most):
    changed = augmented(IMAGES, jax.random.key(0), ("colour",), strength) != IMAGES
    assert least <= changed.any(axis=(1, 2, 3)).sum() <= most


def test_gradients_reach_every_image_through_augmentation():
    gradients = jax.jit(jax.grad(lambda x: augment(x, jax.random.key(0), KINDS, 1.0).sum()))(IMAGES)
    assert (abs(gradients).mean(axis=(1, 2, 3)) > 0.3).all()


def test_mirroring_flips_about_half():
    flipped = np.asarray(mirror(IMAGES, jax.random.key(0)))
    kept, turned = ((flipped == x).all(axis=(1, 2, 3)) for x in (IMAGES, IMAGES[:, :, ::-1]))
    assert (kept ^ turned).all() and 20 <= kept.sum() <= 44


@pytest.mark.parametrize(("fake", "strength"), [([-1, -2], 0.6), ([2, 1], 0.4)])
def test_the_adaptive_strength_follows_the_critics_accuracy(fake, strength):
    settings = {"strength": 0.5, "target": 0.8, "ramp_images": 20}
    builder = builder_for({"batch_size": 2, "augment": settings}, runs.first_devices(1))
    critic, real = builder.step().critic, Examples(IMAGES[:2], None)
    verdict = Verdict({"real": np.float32([1, 2]), "fake": np.float32(fake)}, {}, {}, {}, None)
    state = {
        "critic": Player({}, {"history": first_history()}),
        "augment": critic.augmentation.init(),
    }
    state, _ = critic.update_statistics(state, critic.measure(Pair(real, real, None), verdict))
    assert state["augment"].stats["strength"] == pytest.approx(strength)
