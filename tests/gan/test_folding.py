"""Every form of a folded convolution equals the literal one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxgan.models import folding
from jaxgan.training.flops import count_flops

OPERATIONS = [folding.convolve, folding.upsample_and_convolve, folding.convolve_and_downsample]
PLAIN, DEEP, LARGE = (2, 4, 6, 3), (2, 2, 4, 256), (2, 48, 44, 16)
CASES = [("dilated", PLAIN, 3), ("phases", PLAIN, 3), ("phases", PLAIN, 1), ("products", PLAIN, 1)]
CASES += [("products", DEEP, 3), ("products", LARGE, 3)]


def values_and_gradients(operation, form, x, kernel):
    def loss(x, kernel):
        return jnp.sin(operation(x, kernel, form)).sum()

    def slope(kernel):  # As a gradient penalty differentiates.
        return jnp.square(jax.grad(loss)(x, kernel)).sum()

    return operation(x, kernel, form), *jax.grad(loss, (0, 1))(x, kernel), jax.grad(slope)(kernel)


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize(("form", "shape", "size"), CASES)
def test_values_and_first_and_second_gradients(operation, form, shape, size):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape, np.float32)
    kernel = rng.standard_normal((size, size, shape[-1], 5), np.float32) / shape[-1]
    compute = jax.jit(values_and_gradients, static_argnums=(0, 1))
    found, wanted = (compute(operation, each, x, kernel) for each in (form, "literal"))
    for ours, theirs in zip(found, wanted, strict=True):
        assert np.linalg.norm(ours - theirs) < 1e-4 * np.linalg.norm(theirs)


@pytest.mark.parametrize("form", ["dilated", "phases", "products"])
@pytest.mark.parametrize("operation", OPERATIONS[1:])
def test_folding_takes_four_multiplications_for_nine(operation, form):
    def flops(form):
        inputs = jnp.zeros(PLAIN), jnp.zeros((3, 3, 3, 5))
        return count_flops(jax.make_jaxpr(operation, static_argnums=2)(*inputs, form).jaxpr)

    assert 9 * flops(form) == 4 * flops("literal")
