"""The GAN's optimisers."""

import jax
import numpy as np
import optax
import pytest

from jaxgan.settings import gan
from jaxgan.tasks.gan.optimizer import transformation

RNG = np.random.default_rng(0)
PARAMS, GRADIENTS = (
    {"layer": {"kernel": RNG.normal(size=(3, 3, 2, 4)), "gamma": RNG.normal(size=(5, 4))}}
    for _ in range(2)
)


def first_update(optimizer):
    return jax.jit(optimizer.update)(GRADIENTS, optimizer.init(PARAMS), PARAMS)


def configured(**changes):
    settings = gan.defaults().optimizer
    settings.update(changes)
    return transformation(settings, 0.01)


def test_adam_with_weight_decay_is_adamw_on_the_kernels():
    kernels = {"layer": {"kernel": True, "gamma": False}}
    wanted, _ = first_update(optax.adamw(0.01, 0.0, weight_decay=0.3, mask=kernels))
    found, _ = first_update(configured(weight_decay=0.3))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-7), found, wanted)


@pytest.mark.parametrize("name", ["adam", "rmsprop", "muon"])
def test_weight_decay_leaves_an_optimisers_state_as_a_checkpoint_has_it(name):
    (plain, state), (decayed, other) = (
        first_update(configured(name=name, weight_decay=decay)) for decay in (0.0, 0.3)
    )
    jax.tree.map(np.testing.assert_array_equal, state, other)
    change = decayed["layer"]["kernel"] - plain["layer"]["kernel"]
    np.testing.assert_allclose(change, -0.003 * PARAMS["layer"]["kernel"], atol=1e-7)
