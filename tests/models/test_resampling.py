"""StyleGAN2's and R3GAN's resampling and convolutions, against their literal definitions."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import signal

from jaxgan.models.conv import folding, resampling

RNG = np.random.default_rng(0)
X = RNG.standard_normal((2, 6, 4, 8), np.float32)
F = np.array([1, 3, 3, 1]) / 8


def fir(x, taps, before, after):
    padded = np.pad(x, ((0, 0), (before, after), (before, after), (0, 0)))
    return signal.correlate(padded, np.outer(taps, taps)[None, :, :, None], "valid")


def stuffed(x):
    return np.kron(x, np.array([[1, 0], [0, 0]])[None, :, :, None])


@pytest.mark.parametrize("form", ["dilated", "transposed"])
def test_the_filters(form):
    close = functools.partial(np.testing.assert_allclose, atol=1e-6)
    close(resampling.upsample(X, form), fir(stuffed(X), 2 * F, 2, 1))
    close(resampling.downsample(X, form), fir(X, F, 1, 1)[:, ::2, ::2])
    close(resampling.blur(X, 2, form), fir(X, F, 2, 2))


def resampled(x, kernel, form):
    x = resampling.blur(resampling.upsample(folding.convolve(x, kernel, form), form), 1, form)
    return resampling.downsample(resampling.blur(x, 2, form), form)


@pytest.mark.parametrize(
    ("operation", "form", "shape"),
    [
        (folding.stride_unpadded, "phases", (8, 6)),
        (folding.stride_unpadded, "products", (8, 6)),
        (folding.spread_unpadded, "phases", (8, 6)),
        (folding.spread_unpadded, "products", (8, 6)),
        (folding.stride_unpadded, "transposed", (8, 6)),
        (folding.spread_unpadded, "transposed", (8, 6)),
        (resampled, "transposed", (8, 6)),
        (folding.convolve_in_groups, "products", (2, 8)),
    ],
)
def test_each_form_has_the_literal_values_and_second_gradients(operation, form, shape):
    x, kernel = X[:, :5, :3], RNG.standard_normal((3, 3, *shape), np.float32) / 8

    def compute(form):
        def slope(kernel):
            return jnp.square(
                jax.grad(lambda x: jnp.sin(operation(x, kernel, form)).sum())(x)
            ).sum()

        return operation(x, kernel, form), jax.grad(slope)(kernel)

    found, wanted = (jax.jit(compute, static_argnums=0)(each) for each in (form, "literal"))
    for ours, theirs in zip(found, wanted, strict=True):
        assert np.linalg.norm(ours - theirs) < 1e-5 * np.linalg.norm(theirs)
