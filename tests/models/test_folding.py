"""Every form of a folded convolution equals the literal one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxgan.flops import count_flops
from jaxgan.models.conv import folding

OPERATIONS = [folding.convolve, folding.upsample_and_convolve, folding.convolve_and_downsample]
PLAIN, THIN = (2, 4, 6, 8, 6), (2, 4, 6, 8, 3)  # Batch, height, width, channels in and out.
FORMS = ("dilated", "transposed", "phases", "products")
CASES = [(form, PLAIN, size) for form in FORMS for size in (1, 3)]
CASES += [("transposed", (1, 2, 4, 256, 256), 3)]
CASES += [("dilated", (1, 2, 4, 512, 512), 3), ("phases", (1, 2, 4, 256, 256), 3)]
CASES += [("phases", THIN, 3), ("products", THIN, 3)]
CASES += [("products", (2, 4, 6, *channels), 3) for channels in ((24, 32), (128, 136), (256, 8))]
# An image as input, Winograd's larger tiles, and those tiles on a map that they do not divide.
CASES += [("products", shape, 3) for shape in ((2, 4, 6, 3, 8), (3, 24, 16, 64, 72))]
CASES += [("products", (3, 18, 22, 72, 64), 3)]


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


def share_of_multiplications(operation, form, channels, dtype=jnp.float32):
    def flops(form):
        x = jax.ShapeDtypeStruct((64, 64, 64, channels), dtype)
        kernel = jax.ShapeDtypeStruct((3, 3, channels, channels), jnp.float32)
        return count_flops(jax.make_jaxpr(operation, static_argnums=2)(x, kernel, form).jaxpr)

    return pytest.approx(flops(form) / flops("literal"), rel=0.05)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("operation", OPERATIONS[1:])
def test_folding_saves_multiplications(operation, form):
    assert share_of_multiplications(operation, form, channels=8) == 16 / 36
    deep = 25 / 144 if form == "products" else 9 / 36
    assert share_of_multiplications(operation, form, channels=2048) == deep


@pytest.mark.parametrize(("dtype", "share"), [(jnp.float32, 36 / 144), (jnp.bfloat16, 16 / 36)])
def test_winograds_larger_tiles_are_for_float32(dtype, share):
    assert share_of_multiplications(folding.convolve, "products", 2048, dtype) == share


@pytest.mark.parametrize("seed", range(8))
def test_a_map_of_any_size(seed):
    rng = np.random.default_rng(seed)
    channels = rng.choice([1, 3, 16, 20] if seed % 2 else [32, 40], 2)
    x = rng.standard_normal((rng.integers(1, 6), *rng.integers(1, 24, 2), channels[0]), np.float32)
    kernel = rng.standard_normal((3, 3, *channels), np.float32)
    convolve = jax.jit(folding.convolve, static_argnums=2)
    found, wanted = (convolve(x, kernel, form) for form in ("products", "literal"))
    assert np.linalg.norm(found - wanted) < 1e-5 * np.linalg.norm(wanted)


def test_winograds_form_exports_for_any_batch():
    rng = np.random.default_rng(0)
    x, kernel = (rng.standard_normal(s, np.float32) for s in ((3, 2, 4, 128), (3, 3, 128, 128)))
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 2, 4, 128"), x.dtype)
    exported = jax.export.export(jax.jit(folding.convolve_anywhere))(shape, kernel)
    wanted = folding.convolve(x, kernel, "literal")
    np.testing.assert_allclose(exported.call(x, kernel), wanted, atol=1e-3)


@pytest.mark.parametrize("form", ["dilated", "transposed", "products"])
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
