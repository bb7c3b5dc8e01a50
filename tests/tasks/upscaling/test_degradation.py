"""The inputs that an upscaler makes for itself."""

import functools
import io

import cv2
import jax
import numpy as np
import pytest
import scipy.signal
import scipy.special
from PIL import Image

from jaxgan.metrics import fidelity
from jaxgan.tasks.upscaling import degradation, filters, jpeg
from tests import runs

PHOTO = np.load(runs.ROOT / "tests/golden/translation/picture_metrics.npz")["in/reference"]
PHOTO = PHOTO.reshape(96, 128, 3)


def decibels(found, wanted):
    return float(fidelity.psnr(255 * found[None], 255 * wanted[None])[0])


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("quality", [30, 75])
def test_jpeg_does_what_pillows_does(quality, channels):
    photo = PHOTO[:90, :100, :channels]
    Image.fromarray(photo.squeeze()).save(file := io.BytesIO(), "JPEG", quality=quality)
    wanted = np.atleast_3d(Image.open(file)) / 255
    found = jax.jit(jpeg.compressed)(photo / 255, np.float32(quality))
    assert decibels(found, wanted) > decibels(photo / 255, wanted) + 9


@pytest.mark.parametrize(("method", "name"), list(enumerate(["AREA", "LINEAR", "CUBIC"])))
def test_a_zoom_on_a_canvas_is_opencvs_resize(method, name):
    photo = PHOTO / np.float32(255)
    on_canvas = np.pad(photo, ((0, 9), (0, 5), (0, 0)), constant_values=7)
    found = filters.zoomed(on_canvas, (24, 32), 4.0, 1.5, (40, 60), method)
    wanted = cv2.resize(photo, (48, 36), interpolation=getattr(cv2, f"INTER_{name}"))
    np.testing.assert_allclose(found[1:35, 1:47], wanted[1:-1, 1:-1], atol=1e-4)
    np.testing.assert_allclose(found[-1], found[35], atol=1e-4)


def test_a_blur_is_a_correlation_with_reflection():
    kernel, photo = np.random.default_rng(0).random((7, 7), np.float32), PHOTO[:20, :30] / 255
    padded = np.pad(photo, ((3, 3), (3, 3), (0, 0)), "reflect")
    wanted = scipy.signal.correlate(padded, kernel[..., None], "valid")
    np.testing.assert_allclose(filters.convolved(photo, kernel), wanted, rtol=1e-5)


def test_the_sinc_is_bessels():
    distance = np.linspace(0.01, 15, 50)
    found = degradation._sinc(distance, np.pi)
    wanted = scipy.special.j1(np.pi * distance) / distance
    np.testing.assert_allclose(found / found[0], wanted / wanted[0], atol=1e-4)


@pytest.mark.parametrize(("kind", "scale", "least"), [("mild", 4, 17), ("severe", 2, 11)])
def test_damage_varies_with_the_key_and_moves_nothing(kind, scale, least):
    photo = PHOTO[:64, :80] / np.float32(255)
    degrade = functools.partial(degradation.degraded, photo, kind=kind, scale=scale)
    found = np.asarray(jax.jit(jax.vmap(degrade))(jax.random.split(jax.random.key(0), 64)))
    clean = np.asarray(filters.bicubic(photo, 64 // scale, 80 // scale))
    each = [decibels(one, clean) for one in found]
    assert least < min(each) < max(each) - 4
    np.testing.assert_allclose(255 * found, np.round(255 * found), atol=1e-3)
    # A shift of half a target's pixel in any direction would fit the mean result better.
    for axis, step in ((0, 1), (0, -1), (1, 1), (1, -1)):
        moved = filters.bicubic((photo + np.roll(photo, step, axis)) / 2, *clean.shape[:2])
        back = filters.bicubic((photo + np.roll(photo, -step, axis)) / 2, *clean.shape[:2])
        slope = np.asarray(moved - back)[2:-2, 2:-2]
        shift = np.sum((found.mean(axis=0) - clean)[2:-2, 2:-2] * slope) / np.sum(slope**2)
        assert abs(shift) < 0.25
