"""The default recipe against the TPUEstimator notebook's outputs on TensorFlow 1.15."""

import pathlib

import jax
import numpy as np
import pytest

from jaxgan.models.lstm import CharLSTM
from jaxgan.settings.loading import load_config
from jaxgan.tasks.language.evaluation import totals
from jaxgan.tasks.player import Player
from tests.tasks.language.tiny import assert_trees_close, tiny_task

GOLDEN = dict(np.load(pathlib.Path(__file__).parents[2] / "golden" / "char_lstm_small.npz"))
BATCH = {"source": GOLDEN["in/source"], "target": GOLDEN["in/target"]}
KEY = jax.random.key(0)


def params(group):
    tree = {
        "embedding": GOLDEN[f"{group}/lstm/char_embedding"],
        "logits": {name: GOLDEN[f"{group}/lstm/logits/{name}"] for name in ("kernel", "bias")},
    }
    for layer in range(2):
        cell = f"{group}/lstm/rnn/multi_rnn_cell/cell_{layer}/lstm_cell"
        input_kernel, recurrent_kernel = np.split(GOLDEN[f"{cell}/kernel"], 2)
        tree[f"layer_{layer}"] = {
            "input_kernel": input_kernel,
            "recurrent_kernel": recurrent_kernel,
            "bias": GOLDEN[f"{cell}/bias"],
        }
    return tree


WEIGHTS = {"params": params("var")}


@pytest.fixture(scope="module")
def task():
    return tiny_task(vocabulary="".join(map(chr, range(256))))


def test_logits(task):
    logits = jax.jit(task.network.apply)(WEIGHTS, BATCH["source"])
    assert_trees_close(logits, GOLDEN["out/logits"], 3e-5)


def test_logits_and_final_state_a_character_at_a_time(task):
    def step(memories, ids):
        return task.network.apply(WEIGHTS, memories, ids, method="step")

    memories, logits = jax.lax.scan(step, task.network.blank_memories(4), BATCH["source"].T)
    final = [(GOLDEN[f"out/final_c_{i}"], GOLDEN[f"out/final_h_{i}"]) for i in range(2)]
    assert_trees_close((memories, logits), (final, GOLDEN["out/logits"].swapaxes(0, 1)), 3e-5)


def test_loss_and_gradients(task):
    found = jax.jit(jax.value_and_grad(task.loss))(params("var"), BATCH, KEY)
    assert_trees_close(found, (GOLDEN["out/loss"], params("grad")), 3e-5)


def test_recall(task):
    sums = totals(task.network, WEIGHTS, {**BATCH, "mask": np.ones((4, 20), bool)})
    for name, tolerance in {"loss": 3e-5, "recall_at_1": 1e-6, "recall_at_5": 1e-6}.items():
        assert_trees_close(float(sums[name]) / 80, GOLDEN[f"out/{name}"], tolerance)


def test_three_adam_updates():
    @jax.jit
    def update(state, epsilon):
        task = tiny_task(vocabulary="".join(map(chr, range(256))))
        settings = task.config.optimizer
        with settings.ignore_type():
            settings.epsilon = epsilon
        return task.schedule()[0].apply(state, BATCH, KEY)

    state = {"model": Player.create(WEIGHTS, tiny_task().optimizer)}
    for number, loss in enumerate(GOLDEN["out/adam_losses"], 1):
        # TensorFlow adds epsilon before correcting the second moment's bias; optax, after.
        state, metrics = update(state, 1e-8 / (1 - 0.999**number) ** 0.5)
        assert_trees_close(metrics["loss"], loss, 3e-5)
    assert_trees_close(state["model"].params, params("adam3"), 5e-5)


def test_the_default_config_is_the_original_recipe():
    config = load_config("configs/char_lstm.py")
    assert (config.steps, config.batch_size, config.data.window) == (2000, 1024, 100)
    assert config.optimizer.to_dict() == tiny_task().config.optimizer.to_dict()
    assert config.optimizer.epsilon == 1e-8
    shapes = jax.eval_shape(CharLSTM(256, **config.model).init, KEY, BATCH["source"])
    assert sum(each.size for each in jax.tree.leaves(shapes)) == 17_309_952


def test_initial_values(task):
    initial = jax.device_get(jax.jit(task.init_state)(KEY)["model"].params)
    for matrix in (initial["embedding"], initial["logits"]["kernel"].T):
        assert_trees_close(matrix.T @ matrix, np.eye(32), 1e-5)
    glorot_limit = (6 / (2 * 32 + 4 * 32)) ** 0.5
    for name in ("input_kernel", "recurrent_kernel"):
        assert np.abs(initial["layer_1"][name]).max() == pytest.approx(glorot_limit, rel=0.01)
    assert not initial["layer_1"]["bias"].any()
