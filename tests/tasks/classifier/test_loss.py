"""Label smoothing, class weights, Mixup and CutMix."""

import jax
import numpy as np
import pytest
from sklearn import metrics
from sklearn.utils.class_weight import compute_class_weight

from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.tasks.classifier.loss import CrossEntropy
from jaxgan.tasks.classifier.mixing import Mixing
from tests.tasks.classifier.samples import COLOURS, task_for, tiny_config, write_swatches

SCRATCH = {"model.weights": "none", "model.freeze": "none", "data.holdout": 0.0}


def test_the_loss_aims_at_smoothed_targets():
    logits = np.log([[0.7, 0.2, 0.1]], dtype=np.float32)
    expected = -np.dot([0.1, 0.8, 0.1], logits[0])
    assert CrossEntropy(False, 0.3)(logits, np.float32([[0, 1, 0]])) == pytest.approx(expected)
    flag_logits = np.log([[0.8 / 0.2]], dtype=np.float32)
    expected = -0.9 * np.log(0.8) - 0.1 * np.log(0.2)
    assert CrossEntropy(True, 0.2)(flag_logits, np.float32([[1]])) == pytest.approx(expected)


def test_balanced_weights_and_their_loss_are_scikit_learns(tmp_path):
    for (name, colour), count in zip(COLOURS.items(), (8, 3, 1), strict=True):
        write_swatches(tmp_path, count, {name: colour})
    changes = SCRATCH | {"class_weights": "balanced", "label_smoothing": 0.0}
    loss, labels = task_for(tiny_config(tmp_path, **changes)).loss, np.repeat([0, 1, 2], (8, 3, 1))
    weights = compute_class_weight("balanced", classes=np.arange(3), y=labels)
    np.testing.assert_allclose(loss.weights, weights, rtol=1e-6)
    chances = np.random.default_rng(0).dirichlet(np.ones(3), len(labels))
    expected = metrics.log_loss(labels, chances, sample_weight=weights[labels])
    assert loss(np.log(chances), np.eye(3)[labels]) == pytest.approx(expected, rel=1e-5)


def test_a_flags_weight_counts_only_where_it_is_set():
    loss = CrossEntropy(True, 0, np.float32([3, 5]))(np.float32([[0, 0]]), np.float32([[1, 0]]))
    assert loss == pytest.approx(np.log(2) * (3 + 1) / 2)


def test_a_wrong_count_of_weights_is_refused_with_the_classes_in_order(tmp_path):
    config = tiny_config(write_swatches(tmp_path, 4), **SCRATCH, class_weights="1,2")
    with pytest.raises(UserError, match=r"has 2 numbers.*blue, green, red"):
        task_for(config)


def mixed(mixing, devices, rows=512):
    """Even rows are black and of class 0, and odd rows are white and of class 1."""
    labels = np.arange(rows) % 2
    images = np.ones((rows, 16, 12, 1), np.float32) * np.float32(labels)[:, None, None, None]
    devices = Devices.of(jax.devices()[:devices])
    mix = jax.jit(lambda *batch: mixing(*batch, jax.random.key(0), devices))
    return jax.device_get(mix(images, np.eye(2, dtype=np.float32)[labels]))


@pytest.mark.parametrize(("mixup", "cutmix", "cut"), [(2, 0, 0), (0, 2, 1), (2, 2, 0.5)])
def test_targets_follow_the_pixels_on_any_number_of_devices(mixup, cutmix, cut):
    images, targets = mixed(Mixing(mixup, cutmix), 1)
    np.testing.assert_allclose(images.mean(axis=(1, 2, 3)), targets[:, 1], atol=1e-5)
    np.testing.assert_allclose(targets.sum(axis=1), 1, atol=1e-5)
    assert np.isin(images, (0, 1)).all(axis=(1, 2, 3)).mean() == pytest.approx(cut, abs=0.06)
    assert targets[::2, 1].mean() > 0.25
    np.testing.assert_allclose(mixed(Mixing(mixup, cutmix), 4)[0], images, atol=1e-6)


def test_mixups_shares_follow_the_beta_distribution():
    shares = mixed(Mixing(0.4, 0), 1, rows=4096)[1][::2, 1]
    assert shares.var() == pytest.approx(1 / (4 * (2 * 0.4 + 1)), rel=0.05)
