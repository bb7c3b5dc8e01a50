import jax
import jax.numpy as jnp
import numpy as np
import pytest

from configs.classifier import get_config
from jaxgan.devices import Devices
from jaxgan.models.vision.stages import Backbone, Stem
from jaxgan.tasks.classifier.augmentation import Augmentation
from jaxgan.tasks.classifier.optimizer import RampThenDecay, next_rate
from jaxgan.tasks.classifier.task import ClassifierTask
from jaxgan.training.program import Program
from tests.tasks.classifier.samples import tiny_config

PARAMS = {"backbone": {"stages_0": jnp.ones((1, 1))}, "head": jnp.ones((1, 1))}


def planned(config, device_count):
    devices = Devices.of(jax.devices()[:device_count])
    return ClassifierTask(config, ClassifierTask.assumed_facts(config), devices)


@pytest.mark.parametrize("replicas", [1, 8])
def test_the_default_rate_is_kaggles_at_the_start_of_each_epoch(replicas):
    task = planned(get_config(), replicas)
    state, peak = task.optimizer.init(PARAMS), 5e-5 * replicas
    for epoch in range(12):
        share = epoch / 5 if epoch < 5 else 0.8 ** (epoch - 5)
        rate = next_rate(task.rate, state._replace(count=100 * epoch))
        assert rate == pytest.approx(1e-5 + (peak - 1e-5) * share, rel=1e-5)


def test_the_rate_can_start_at_its_peak_and_hold_it():
    rate = RampThenDecay(floor=0, ramp_epochs=0, hold_epochs=2, decay=0.5, epoch_steps=10)
    assert rate(np.array([0, 20, 30]), peak=1).tolist() == [1, 1, 0.5]


def test_a_run_keeps_its_rate_on_another_number_of_devices():
    config = get_config()
    config.rate.ramp_epochs = 0.0
    state = planned(config, 8).optimizer.init(PARAMS)
    changes, _ = jax.jit(planned(config, 2).optimizer.update)(PARAMS, state, PARAMS)
    # Adam's first step is as long as its rate.
    assert -changes["head"].item() == pytest.approx(8 * 5e-5, rel=1e-3)


def augmented(augmentation, images, seed=0):
    change = jax.jit(lambda images, key: augmentation(images, key, Devices.of()))
    return np.asarray(change(images, jax.random.key(seed)))


@pytest.fixture
def ramps():
    """Copies of an image that brightens from left to right."""
    return np.broadcast_to(np.arange(50, 210, 10, dtype=np.uint8)[:, None], (32, 16, 16, 3))


def test_each_image_is_mirrored_or_not_as_the_key_says(ramps):
    flip = Augmentation(flip=True, min_crop=1, jitter=0)
    images = augmented(flip, ramps)
    mirrored, same = ((images == x).all(axis=(1, 2, 3)) for x in (ramps[:, :, ::-1], ramps))
    assert (mirrored ^ same).all()
    assert 8 < mirrored.sum() < 24
    assert (augmented(flip, ramps, seed=1) != images).any()


def test_crops_stay_within_the_image_and_their_range_of_sizes(ramps):
    images = augmented(Augmentation(flip=False, min_crop=0.5, jitter=0), ramps)
    assert 49.9 < images.min() < images.max() < 200.1
    sides = (images[:, 0, 9, 0] - images[:, 0, 8, 0]) / 10
    assert 0.5 <= sides.min() < 0.6 < 0.9 < sides.max() <= 1
    assert np.ptp(images.mean(axis=(1, 2, 3))) > 20


def test_jitter_varies_brightness_within_its_range(ramps):
    images = augmented(Augmentation(flip=False, min_crop=1, jitter=0.1), ramps)
    brightness = images.mean(axis=(1, 2, 3)) / ramps.mean()
    assert 0.9 <= brightness.min() < 0.95 < 1.05 < brightness.max() <= 1.1


def test_eight_devices_agree_with_one():
    config = tiny_config("", **{"model.freeze": "stage3", "augment.jitter": 0.2})
    random = np.random.default_rng(0)
    batch = {
        "image": random.integers(0, 256, (8, 32, 32, 3), np.uint8),
        "label": np.arange(8, dtype=np.int32),
    }
    shapes = jax.eval_shape(planned(config, 1).init_state, jax.random.key(0))["classifier"]

    def drawn(tree, low, high):
        return jax.tree.map(lambda x: random.uniform(low, high, x.shape).astype(x.dtype), tree)

    def stepped(device_count):
        task = planned(config, device_count)
        player = start.replace(optimizer_state=jax.jit(task.optimizer.init)(start.params))
        state = task.devices.replicate({"classifier": player})
        inputs = state, task.devices.scatter(batch), jax.random.key(1)
        state, metrics = jax.jit(task.schedule()[0].apply)(*inputs)
        return state["classifier"].stats, metrics

    start = shapes.replace(params=drawn(shapes.params, -1, 1), stats=drawn(shapes.stats, 1, 2))
    alone, shared = stepped(1), stepped(8)
    # With one image a device, batch statistics agree only if they are global.
    for one, eight in zip(*map(jax.tree.leaves, (alone, shared)), strict=True):
        one, eight = np.asarray(one, np.float64), np.asarray(eight, np.float64)
        assert np.linalg.norm(one - eight) <= 1e-3 * np.linalg.norm(one) < np.inf


def test_each_of_eight_devices_does_an_eighth_of_the_work():
    # The batch is large, so that the optimiser's work, which every device repeats, is small.
    config = tiny_config("", batch_size=512, **{"model.freeze": "stage3", "augment.jitter": 0.2})
    (one,), (eight,) = (Program(planned(config, count)).compile().values() for count in (1, 8))
    assert eight.cost_analysis()["flops"] < one.cost_analysis()["flops"] / 7


def test_a_frozen_backbone_passes_gradients_to_its_images_alone():
    network, images = Backbone([Stem("conv", "norm")], frozen=1), jnp.ones((1, 8, 8, 3))
    variables = jax.jit(lambda key: network.init(key, images, False))(jax.random.key(0))

    def total(params, images):
        return network.apply(variables | {"params": params}, images, True).sum()

    of_params, of_images = jax.jit(jax.grad(total, (0, 1)))(variables["params"], images)
    assert of_images.any() and not any(each.any() for each in jax.tree.leaves(of_params))


def test_a_warm_start_keeps_the_head_only_for_the_same_classes():
    task = planned(get_config(), 1)
    players = {"classifier": {"params": PARAMS, "batch_stats": {}}}
    assert "head" in task.warm_start(players, task.facts)["classifier"]["params"]
    other = task.facts | {"class_names": task.facts["class_names"][::-1]}
    assert list(task.warm_start(players, other)["classifier"]["params"]) == ["backbone"]
