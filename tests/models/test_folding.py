"""Every form of a folded convolution equals the literal one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxgan.models.conv import folding
from jaxgan.training.flops import count_flops

OPERATIONS = [folding.convolve, folding.upsample_and_convolve, folding.convolve_and_downsample]
PLAIN, THIN = (2, 4, 6, 8, 6), (2, 4, 6, 8, 3)  # Batch, height, width, channels in and out.
CASES = [(form, PLAIN, size) for form in ("dilated", "phases", "products") for size in (1, 3)]
CASES += [("dilated", (1, 2, 4, 512, 512), 3), ("phases", (1, 2, 4, 256, 256), 3)]
CASES += [("phases", THIN, 3), ("products", THIN, 3)]
CASES += [("products", (2, 4, 6, *channels), 3) for channels in ((24, 32), (128, 136), (256, 8))]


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
    x = rng.standard_normal(shape[:4], np.float32)
    kernel = rng.standard_normal((size, size, *shape[3:]), np.float32) / shape[3]
    compute = jax.jit(values_and_gradients, static_argnums=(0, 1))
    found, wanted = (compute(operation, each, x, kernel) for each in (form, "literal"))
    for ours, theirs in zip(found, wanted, strict=True):
        assert np.linalg.norm(ours - theirs) < 1e-4 * np.linalg.norm(theirs)


@pytest.mark.parametrize("form", ["dilated", "phases", "products"])
@pytest.mark.parametrize("operation", OPERATIONS[1:])
@pytest.mark.parametrize(("channels", "share"), [(8, 16 / 36), (512, 9 / 36)])
def test_folding_saves_multiplications(operation, form, channels, share):
    def flops(form):
        inputs = jnp.zeros((1, 64, 64, channels)), jnp.zeros((3, 3, channels, channels))
        return count_flops(jax.make_jaxpr(operation, static_argnums=2)(*inputs, form).jaxpr)

    assert flops(form) / flops("literal") == pytest.approx(share, rel=0.05)


def test_a_deep_map_of_odd_size():
    x, kernel = np.ones((1, 3, 5, 128), np.float32), np.ones((3, 3, 128, 128), np.float32)
    np.testing.assert_array_equal(
        folding.convolve(x, kernel, "products"), folding.convolve(x, kernel, "literal")
    )


def test_winograds_form_exports_for_any_batch():
    rng = np.random.default_rng(0)
    x, kernel = (rng.standard_normal(s, np.float32) for s in ((3, 2, 4, 128), (3, 3, 128, 128)))
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 2, 4, 128"), x.dtype)
    exported = jax.export.export(jax.jit(folding.convolve_anywhere))(shape, kernel)
    wanted = folding.convolve(x, kernel, "literal")
    np.testing.assert_allclose(exported.call(x, kernel), wanted, atol=1e-3)


@pytest.mark.parametrize("form", ["dilated", "products"])
def test_strided_and_transposed_convolutions_against_loops(form):
    rng = np.random.default_rng(0)
    shapes = (2, 2, 3, 5), (2, 4, 6, 3), (4, 4, 5, 3)
    small, large, kernel = (rng.standard_normal(shape, np.float32) for shape in shapes)
    padded = np.pad(large, ((0, 0), (1, 1), (1, 1), (0, 0)))
    halved, doubled = np.zeros_like(small), np.zeros_like(padded)
    for i, j in np.ndindex(2, 3):
        patch = np.s_[:, 2 * i : 2 * i + 4, 2 * j : 2 * j + 4]
        halved[:, i, j] = np.einsum("nhwc,hwoc->no", padded[patch], kernel)
        doubled[patch] += np.einsum("nc,hwco->nhwo", small[:, i, j], kernel)
    found = folding.convolve_strided(large, kernel.swapaxes(2, 3), form)
    np.testing.assert_allclose(found, halved, atol=1e-4)
    found = folding.convolve_transposed(small, kernel, form)
    np.testing.assert_allclose(found, doubled[:, 1:-1, 1:-1], atol=1e-4)
