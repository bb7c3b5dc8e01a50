"""Against TF-GAN's values in metrics.npz, and torch-fidelity's precision and recall."""

import pathlib
import tracemalloc

import hypothesis
import hypothesis.strategies as st
import jax
import numpy as np
import pytest

from jaxgan.devices import Devices
from jaxgan.metrics.generative import manifold, wasserstein
from jaxgan.metrics.generative.distances import Gaussian, frechet_distance, kernel_distance
from jaxgan.metrics.generative.streaming import InceptionScore, Moments, RandomRows

GOLDEN = pathlib.Path(__file__).parents[1] / "golden"
TFGAN = dict(np.load(GOLDEN / "metrics.npz"))
REAL, FAKE = TFGAN["in/real"], TFGAN["in/fake"]


def streamed(statistic, rows, batch_size):
    for start in range(0, len(rows), batch_size):
        statistic.add(rows[start : start + batch_size])
    return statistic.result()


def gaussian(rows):
    return Gaussian(*streamed(Moments(), rows, 77))


def tfgan(name):
    return pytest.approx(float(TFGAN[f"out/{name}"]), abs=1e-5, rel=0)


@pytest.mark.parametrize(
    ("real", "fake", "name"),
    [("real", "fake", "fid"), ("real_few", "fake_few", "fid_few"), ("real", "real", "fid_self")],
)
def test_frechet_distance_is_tfgans(real, fake, name):
    real, fake = gaussian(TFGAN[f"in/{real}"]), gaussian(TFGAN[f"in/{fake}"])
    assert frechet_distance(real, fake) == tfgan(name)
    assert frechet_distance(fake, real) == tfgan(name)


@hypothesis.given(st.integers(2, 80), st.floats(0, 3), st.floats(-2, 2))
def test_frechet_distance_to_a_scaled_copy_has_a_closed_form_at_any_rank(rows, scale, shift):
    real = REAL[:rows].astype(np.float64)
    fake = (real - real.mean(axis=0)) * scale + real.mean(axis=0) + shift
    expected = 64 * shift**2 + (1 - scale) ** 2 * real.var(axis=0, ddof=1).sum()
    assert frechet_distance(gaussian(real), gaussian(fake)) == pytest.approx(expected, abs=1e-6)
    assert frechet_distance(gaussian(fake), gaussian(real)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("batch_size", [500, 100, 77])
def test_inception_score_is_tfgans(batch_size):
    assert streamed(InceptionScore(), TFGAN["in/logits"], batch_size) == tfgan("inception_score")


def test_inception_score_counts_the_classes_of_certain_predictions():
    assert streamed(InceptionScore(), 1e4 * np.eye(7, 10), 3) == pytest.approx(7)


def test_kernel_distance_is_tfgans():
    value, error = kernel_distance(REAL, FAKE)
    assert value == tfgan("kid")
    assert np.isnan(error)
    expected = TFGAN["out/kid_block128_f64"], TFGAN["out/kid_block128_std_f64"]
    np.testing.assert_allclose(kernel_distance(REAL, FAKE, 128), expected, rtol=1e-9)


@pytest.mark.parametrize("few", [2, 5])
def test_kernel_distance_copes_with_fewer_rows_than_blocks(few):
    assert np.isfinite(kernel_distance(REAL, FAKE[:few], 16)[0])


@hypothesis.given(st.integers(2, 3000), st.integers(1, 1500))
def test_moments_do_not_depend_on_batching_nor_suffer_from_a_large_mean(count, batch_size):
    rows = 1e6 + np.random.default_rng(count).normal(size=(count, 3)).cumsum(axis=0)
    mean, covariance = streamed(Moments(), rows, batch_size)
    np.testing.assert_allclose(mean, rows.mean(axis=0), rtol=1e-13)
    np.testing.assert_allclose(covariance, np.cov(rows.T), atol=1e-6)


def test_memory_does_not_grow_with_the_rows():
    def peak(batches):
        statistics = Moments(), InceptionScore(), RandomRows(batches * len(FAKE), 100, seed=0)
        tracemalloc.start()
        try:
            for _ in range(batches):
                for statistic in statistics:
                    statistic.add(FAKE.copy())
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(100) < 1.1 * peak(10)


@hypothesis.given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 300))
def test_kept_rows_are_distinct_and_do_not_depend_on_batching(count, limit, batch_size):
    rows = np.arange(1, count + 1)
    kept = streamed(RandomRows(count, limit, seed=0), rows, batch_size).tolist()
    assert kept == streamed(RandomRows(count, limit, seed=0), rows, count).tolist()
    assert len(set(kept) & set(rows)) == len(kept) == min(count, limit)


@pytest.mark.parametrize("limit", [200, 1000])
def test_kept_rows_of_a_sorted_source_mix_its_classes(limit):
    kept = streamed(RandomRows(1000, limit, seed=0), np.arange(1000) // 250, 64)
    assert set(kept[:50]) == {0, 1, 2, 3}


def covered(features, by, devices):
    return manifold.share_covered(features, by, manifold.squared_radii(by, devices), devices)


@pytest.mark.parametrize(("device_count", "offset"), [(1, 0), (8, 0), (1, 100)])
def test_precision_and_recall_are_torch_fidelitys(device_count, offset):
    devices = Devices.of(jax.devices()[:device_count])
    real, fake = REAL[:, :8] + offset, FAKE[:, :8] + offset
    found = covered(fake, real, devices), covered(real, fake, devices)
    np.testing.assert_allclose(found, np.load(GOLDEN / "inception.npz")["precision_and_recall"])


def test_dropping_a_mode_costs_recall_but_not_precision():
    devices = Devices.of(jax.devices()[:1])
    real = np.random.default_rng(0).normal(size=(1100, 2)).astype(np.float32)  # Two blocks.
    real[550:] += 50
    assert covered(real[:550], real, devices) == 1
    assert covered(real, real[:550], devices) == 0.5


@hypothesis.given(st.floats(0.02, 3), st.floats(0.02, 3), st.floats(0.05, 2))
def test_histograms_give_the_wasserstein_distance_of_sorted_values(first, second, shift):
    values = np.random.default_rng(0).normal(size=(2, 4000)) * [[first], [second]] + [[0], [shift]]
    bins = np.asarray(wasserstein.bin_of(values))
    histograms = [np.bincount(each, minlength=1024) / 4000 for each in bins]
    exact = np.abs(np.sort(values[0]) - np.sort(values[1])).mean()
    assert wasserstein.wasserstein(*histograms) == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize("device_count", [1, 8])
def test_density_and_coverage_follow_their_definitions(device_count):
    real, fake = np.random.default_rng(0).normal(size=(2, 150, 6)).astype(np.float32)
    fake, devices = 0.7 * fake[:101] + 0.5, Devices.of(jax.devices()[:device_count])
    radii = np.sort(np.linalg.norm(real[:, None] - real, axis=-1), axis=1)[:, 5]
    inside = np.linalg.norm(fake[:, None] - real, axis=-1) <= radii
    found = manifold.density_and_coverage(
        fake, real, manifold.squared_radii(real, devices, 5), devices
    )
    assert found == pytest.approx((inside.sum(axis=1).mean() / 5, inside.any(axis=0).mean()))
