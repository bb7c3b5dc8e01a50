"""Adaptive augmentation: its warp, the odds of its operations, and its controller."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal

from jaxgan.settings import stylegan2
from jaxgan.tasks.gan.augment import ada, diffaugment
from jaxgan.tasks.gan.augment.alpha import premultiplied
from jaxgan.tasks.gan.augment.augmentation import Ada
from jaxgan.tasks.gan.augment.warping import TAPS, by_gather, by_products, warp

KINDS = ("blit", "geometry", "colour", "cutout")
IMAGES = np.random.default_rng(0).uniform(-1, 1, (4, 16, 12, 3)).astype(np.float32)
KEY = jax.random.key(0)
augmented, warped = jax.jit(ada.augment, static_argnums=2), jax.jit(warp)


def literal_warp(plane, matrix):
    """Padding, stuffing, filtering and sampling one after another, as the paper has them."""
    height, width = plane.shape
    padded = np.pad(plane, ((height - 1,), (width - 1,)), "reflect")
    stuffed = np.pad(np.kron(padded, [[1, 0], [0, 0]]), (6, 5))
    doubled = signal.correlate(stuffed, np.outer(2 * TAPS[::-1], 2 * TAPS[::-1]), "valid")
    y, x = np.mgrid[: 2 * height + 12, : 2 * width + 12]
    x, y, _ = np.tensordot(matrix, [(x - width - 5) / 2, (y - height - 5) / 2, np.ones_like(x)], 1)
    indices = 2 * (y + (height - 1) / 2 + height - 1), 2 * (x + (width - 1) / 2 + width - 1)
    sampled = ndimage.map_coordinates(doubled, indices, order=1, mode="grid-constant")
    return signal.correlate(sampled[1:-1, 1:-1], np.outer(TAPS, TAPS), "valid")[::2, ::2]


@given(st.integers(0, 1000))
def test_any_warp_equals_the_literal_one(seed):
    matrix = np.eye(3)
    matrix[:2] += np.random.default_rng(seed).normal(size=(2, 3)) * (1, 1, 6)
    found = warped(IMAGES[:1], matrix[None])[0, ..., 1]
    np.testing.assert_allclose(found, literal_warp(IMAGES[0, ..., 1], matrix), atol=1e-4)


@given(st.integers(-3, 3), st.integers(-3, 3))
def test_a_shift_by_whole_pixels_is_exact(x, y):
    found = warped(IMAGES[:1], np.float64([[[1, 0, x], [0, 1, y], [0, 0, 1]]]))[0]
    reflected = np.pad(IMAGES[0], ((3,), (3,), (0,)), "reflect")
    np.testing.assert_allclose(found, reflected[3 + y : 19 + y, 3 + x : 15 + x], atol=1e-5)


def test_strength_zero_changes_nothing_and_a_strength_above_one_is_finite():
    np.testing.assert_allclose(augmented(IMAGES, KEY, KINDS, 0.0), IMAGES, atol=1e-5)
    assert np.isfinite(augmented(IMAGES, KEY, KINDS, 1.5)).all()


@pytest.mark.parametrize(
    ("kind", "untouched"),
    [
        # A chosen mirror, turn, shift or luma flip may itself draw the identity.
        ("blit", (1 - 0.3 / 2) * (1 - 0.3 * 3 / 4) * (1 - 0.3 * 3 / 4)),
        ("geometry", 0.7**4),
        ("colour", 0.7**4 * (1 - 0.3 / 2)),
        ("cutout", 0.7),
    ],
)
def test_each_operation_has_the_strength_as_its_chance(kind, untouched):
    images = np.broadcast_to(IMAGES[0, :8, :8], (1000, 8, 8, 3))
    same = np.abs(augmented(images, KEY, (kind,), 0.3) - images).max(axis=(1, 2, 3)) < 1e-4
    assert same.mean() == pytest.approx(untouched, abs=0.05)


def test_colours_move_by_the_published_amounts():
    # Black shows the brightness, and grey against it the contrast and the flip of luma.
    pixels = np.float32([[0, 0, 0], [1, 1, 1], [1, -1, 0]])
    changed = np.asarray(augmented(np.tile(pixels, (4000, 1, 1, 1)), KEY, ("colour",), 1.0))[:, 0]
    black, white, chroma = changed[:, 0], *(changed[:, n] - changed[:, 0] for n in (1, 2))
    assert np.std(black[:, 0] / white[:, 0]) == pytest.approx(0.2, rel=0.05)
    assert np.std(np.log2(abs(white[:, 0]))) == pytest.approx(0.5, rel=0.05)
    assert np.mean(white[:, 0] < 0) == pytest.approx(0.5, abs=0.03)
    length = np.linalg.norm(chroma, axis=1)
    assert np.std(np.log2(length / abs(white[:, 0]))) == pytest.approx(1, rel=0.05)
    np.testing.assert_allclose(chroma.sum(axis=1), 0, atol=1e-4)  # A hue turns about grey,
    np.testing.assert_allclose((chroma / length[:, None]).mean(axis=0), 0, atol=0.04)  # any way.


def test_its_second_derivative_agrees_with_differences():
    def r1(weight):
        def logits(images):
            return jnp.sin(weight * ada.augment(images, KEY, KINDS, 0.8)).sum()

        return jnp.square(jax.grad(logits)(IMAGES[:2])).sum()

    with_slope = jax.jit(jax.value_and_grad(r1))
    (low, _), (_, slope), (high, _) = map(with_slope, (0.49, 0.5, 0.51))
    np.testing.assert_allclose(slope, (high - low) / 0.02, rtol=1e-2)


@pytest.mark.parametrize(
    ("augment", "kinds"), [(ada.augment, KINDS), (diffaugment.augment, ("colour", "translation"))]
)
def test_the_colour_under_transparent_pixels_never_shows(augment, kinds):
    alpha = np.where(IMAGES[..., :1] > 0, 1, -1)
    seen = jax.jit(lambda images: augment(premultiplied(images), KEY, kinds, 1.0))
    on_black, on_white = (
        seen(np.concatenate([np.where(alpha > 0, 0.5, hidden).repeat(3, -1), alpha], -1))
        for hidden in (-1.0, 1.0)
    )
    np.testing.assert_array_equal(on_black, on_white)
    # One flat colour stays one flat colour at its edges, where a fringe would darken it.
    for image in np.asarray(on_black):
        visible = image[image[..., 3] > 0.2]
        assert np.ptp(visible[:, 0] / visible[:, 3]) < 1e-3


def test_the_controller_moves_every_fourth_step_and_has_a_floor_but_no_cap():
    config = stylegan2.defaults()
    config.augment.ramp_images = 40

    def strengths(signs):
        state = {"augment": Ada(config.augment, 8, 1, 0.0).init()}
        for step, sign in enumerate(signs, 1):
            state, metrics = Ada(config.augment, 8, step, 0.0).adapt(state, {"real_sign": sign})
            yield metrics["augment/strength"]

    signs = [0] * 4 + [1, 1, 1, 0] * 2 + [0, 0, 1, 1]
    wanted = [0] * 7 + [0.8] * 4 + [1.6] * 4 + [0.8]
    np.testing.assert_allclose(list(strengths(signs)), wanted, atol=1e-6)


def test_the_warp_by_products_has_the_second_derivatives_of_its_values():
    matrices = np.float32([[[0.3, -1.1, 1.5], [0.9, 0.4, -2.2], [0, 0, 1]]])
    x, along = IMAGES[:1], IMAGES[:1, ::-1]

    def slope(x):
        return jnp.sum(jax.grad(lambda x: jnp.sum(by_products(x, matrices) ** 2))(x) * along)

    # The warp is linear, so this is twice the squared norm of the warp of `along`.
    curvature = jnp.sum(jax.jit(jax.grad(slope))(x) * along)
    np.testing.assert_allclose(curvature, 2 * jnp.sum(by_products(along, matrices) ** 2), rtol=1e-4)


@pytest.mark.parametrize(("kinds", "least"), [(("blit",), 100), (("blit", "geometry"), 35)])
def test_the_warp_by_products_agrees_with_the_papers_in_decibels(kinds, least, monkeypatch):
    rng = np.random.default_rng(0)
    # As in photos, the amplitude falls as the frequency rises.
    frequency = np.hypot(np.fft.fftfreq(24)[:, None], np.fft.rfftfreq(40)) + 0.02
    noise = np.fft.rfft2(rng.standard_normal((32, 3, 24, 40)))
    images = np.moveaxis(np.fft.irfft2(noise / frequency), 1, 3).astype(np.float32)
    images *= 0.5 / images.std()

    def augmented_by(method):
        monkeypatch.setattr(ada, "warp", method)
        return jax.jit(lambda x: ada.augment(x, jax.random.key(0), kinds, 0.8))(images)

    errors = np.square(augmented_by(by_products) - augmented_by(by_gather)).mean(axis=(1, 2, 3))
    assert 10 * np.log10(4 / errors.max()) > least
