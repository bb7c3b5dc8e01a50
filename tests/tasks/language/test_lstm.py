import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxgan.settings import language
from jaxgan.tasks.language.optimizer import build_optimizer
from jaxgan.tasks.schedules import rate_schedule
from tests.tasks.language.tiny import (
    assert_trees_close,
    seeded_batch,
    seeded_weights,
    tiny_config,
    tiny_task,
)

KEY = jax.random.key(0)
BATCH = seeded_batch()


def plain_loss(params, batch):
    """The textbook form, differentiated by JAX."""
    x = params["embedding"][batch["source"].T]
    for layer in (params[name] for name in sorted(params) if name.startswith("layer")):

        def step(memory, x, layer=layer):
            c, h = memory
            gates = x @ layer["input_kernel"] + h @ layer["recurrent_kernel"] + layer["bias"]
            i, j, f, o = jnp.split(gates, 4, axis=-1)
            c = jax.nn.sigmoid(f + 1) * c + jax.nn.sigmoid(i) * jnp.tanh(j)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (c, h), h

        _, x = jax.lax.scan(step, (jnp.zeros_like(x[0]),) * 2, x)
    logits = x @ params["logits"]["kernel"] + params["logits"]["bias"]
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch["target"].T).mean()


@pytest.fixture(scope="module")
def plain():
    params = seeded_weights(tiny_task().network)["params"]
    return params, jax.jit(jax.value_and_grad(plain_loss))(params, BATCH)


def test_the_hoisted_form_equals_the_plain_one(plain):
    params, expected = plain
    found = jax.jit(jax.value_and_grad(tiny_task().loss))(params, BATCH, KEY)
    assert_trees_close(found, expected, 2e-6)


def test_bfloat16_stays_close_and_gives_float32_gradients(plain):
    params, (loss, gradients) = plain
    task = tiny_task({"precision": "bfloat16"})
    found_loss, found = jax.jit(jax.value_and_grad(task.loss))(params, BATCH, KEY)
    assert float(found_loss) == pytest.approx(float(loss), abs=0.01)
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(gradients), strict=True):
        assert a.dtype == np.float32
        assert 1e-4 < np.linalg.norm(np.subtract(a, b)) / np.linalg.norm(b) < 0.05


def test_dropout_follows_the_key_and_acts_only_in_training(plain):
    params, (loss, _) = plain
    task = tiny_task({"model.dropout": 0.5})
    dropped = jax.jit(task.loss)
    first, again, other = (float(dropped(params, BATCH, jax.random.key(i))) for i in (0, 0, 1))
    assert first == again != other
    logits = jax.jit(task.network.apply)({"params": params}, BATCH["source"])
    losses = jax.jit(optax.softmax_cross_entropy_with_integer_labels)(logits, BATCH["target"])
    assert np.asarray(losses).mean() == pytest.approx(float(loss), abs=1e-5)


def test_devices_share_the_work_and_never_talk_inside_the_time_loop():
    def compiled(count):
        task = tiny_task(
            {"model.dropout": 0.1, "model.layers": 1, "batch_size": 256}, devices=count
        )
        whole, by_rows = task.devices.replicated, task.devices.batch_sharding
        gradient = jax.jit(
            jax.grad(task.loss), in_shardings=(whole, by_rows, whole), out_shardings=whole
        )
        params = seeded_weights(task.network)["params"]
        return gradient.lower(params, task.batch_shapes(), KEY).compile()

    one, eight = compiled(1), compiled(8)
    assert eight.cost_analysis()["flops"] < one.cost_analysis()["flops"] / 6
    inner, _, entry = eight.as_text().partition("\nENTRY ")
    collective = r" (all-\w+|collective-permute)[\w-]*\("
    assert set(re.findall(collective, entry)) == {"all-reduce"}
    assert not re.findall(collective, inner)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        ("constant", [1, 2, 3, 3, 3]),
        ("linear", [1, 2, 3, 2, 1]),
        ("cosine", [1, 2, 3, 2.25, 0.75]),
    ],
)
def test_rate_schedules(schedule, rates):
    settings = tiny_config().optimizer
    settings.update(schedule=schedule, warmup_steps=2)
    found = jax.jit(rate_schedule(settings, steps=5, peak=3.0))(np.arange(5))
    np.testing.assert_allclose(found, rates, rtol=1e-6)


def first_change(gradients, **changes):
    settings = language.defaults().optimizer
    settings.update(changes)
    optimizer = build_optimizer(settings, rate_schedule(settings, steps=10, peak=1.0))
    params = jax.tree.map(np.ones_like, gradients)
    return jax.jit(lambda: optimizer.update(gradients, optimizer.init(params), params)[0])()


def test_clipping_limits_the_whole_gradient():
    # Adam's first change is g / (|g| + epsilon), and (30, 40) is clipped to (3, 4).
    change = first_change({"a": np.float32(30), "b": np.float32(40)}, clip_norm=5.0, epsilon=1.0)
    assert_trees_close(change, {"a": -3 / 4, "b": -4 / 5}, 1e-4)


def test_weight_decay_spares_biases():
    still = {"kernel": np.zeros((2, 2), np.float32), "bias": np.zeros(2, np.float32)}
    assert_trees_close(first_change(still, weight_decay=0.1), {"kernel": -0.1, "bias": 0}, 1e-7)


def test_muon_evens_out_the_hidden_kernels_alone():
    gradient = np.random.default_rng(0).normal(size=(8, 32)).astype(np.float32)
    gradient[0] *= 10
    change = first_change({"recurrent_kernel": gradient, "embedding": gradient}, name="muon")
    singular_values = np.linalg.svd(change["recurrent_kernel"], compute_uv=False)
    np.testing.assert_allclose(singular_values, 0.2 * 32**0.5, rtol=0.35)
    assert_trees_close(change["embedding"], -np.sign(gradient), 1e-4)


def test_a_warm_start_follows_characters_into_another_vocabulary():
    weights = seeded_weights(tiny_task(vocabulary="\nbcd").network)
    task = tiny_task(vocabulary="\nabd")
    before = weights["params"]
    after = task.warm_start({"model": weights}, {"vocabulary": "\nbcd"})["model"]["params"]

    def of_characters(params, ids):
        logits = params["logits"]
        return params["embedding"][ids], logits["kernel"][:, ids], logits["bias"][ids]

    assert_trees_close(of_characters(after, [0, 2, 3]), of_characters(before, [0, 1, 3]), 0)
    assert_trees_close(after["layer_1"], before["layer_1"], 0)
    assert after["logits"]["bias"][1] == before["logits"]["bias"].min()
