"""The encoder that pairs each real image with a z."""

import jax
import numpy as np
import pytest

from jaxgan.tasks.gan import encoder
from jaxgan.tasks.gan.fakes import Examples
from jaxgan.tasks.player import Player

Z_DIM = 6
RNG = np.random.default_rng(0)
PATTERNS = RNG.normal(size=(3, 16, 16, 1)) * np.reshape([0.3, 0.1, 0.03], (3, 1, 1, 1))
fit = jax.jit(encoder.fit)


def batch(rows, spread=1):
    """Each image is its class's grey and some of each pattern."""
    labels, amounts = RNG.integers(0, 2, rows), spread * RNG.normal(size=(rows, 3))
    images = np.tensordot(amounts, PATTERNS, 1) + labels[:, None, None, None] - 0.5
    return Examples(images.astype(np.float32), labels), amounts


def fitted(batches, spread=1):
    player = Player.create(encoder.initial_variables(jax.random.key(0), 1, 2, Z_DIM))
    for _ in range(batches):
        player = fit(player, *batch(16, spread)[0])
    return player


@pytest.mark.parametrize("spread", [1, 0])
def test_its_draws_are_standard_normal_even_for_images_that_are_all_alike(spread):
    noise = RNG.normal(size=(4000, Z_DIM))
    z = encoder.encode(fitted(100, spread), *batch(4000, spread)[0], noise, 0.005)
    np.testing.assert_allclose(z.mean(axis=0), 0, atol=0.1)
    np.testing.assert_allclose(np.cov(z.T), np.eye(Z_DIM), atol=0.15)


def test_strong_patterns_are_passed_on_and_weak_ones_left_more_to_chance():
    real, amounts = batch(2000)
    z = encoder.encode(fitted(100), *real, RNG.normal(size=(2000, Z_DIM)), 0.01)
    shares = np.square(PATTERNS).sum(axis=(1, 2, 3)) / np.square(PATTERNS).sum()
    found = [abs(np.corrcoef(z[:, axis], amounts[:, axis])[0, 1]) for axis in range(3)]
    np.testing.assert_allclose(found, np.sqrt(shares / (shares + 0.01)), atol=0.05)


def test_it_stops_changing_after_the_first_batches():
    player = fitted(256)
    jax.tree.map(np.testing.assert_array_equal, fit(player, *batch(16, spread=5)[0]), player)
