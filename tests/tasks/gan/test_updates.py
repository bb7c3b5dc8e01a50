"""The compiled updates: what each changes, and that layout and options change nothing else."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxgan
from jaxgan.planning import hlo
from jaxgan.tasks.gan.task import GanTask
from jaxgan.training.program import Program
from jaxgan.training.workdir import arrays
from tests import runs

pytestmark = pytest.mark.lengthy

FACTS = {"class_names": list("abc"), "channels": 1}
RNG = np.random.default_rng(0)
BATCH = {
    "image": RNG.integers(0, 256, (16, 32, 32, 1), np.uint8),
    "label": RNG.integers(0, 3, 16, np.int32),
}
# Without spectral norm and attention there is a third as much to compile.
LEAN = {
    "model.spectral_norm": "none",
    "model.critic_spectral_norm": "none",
    "model.attention": False,
}


def program(count=1, **overrides):
    config = runs.tiny_gan({"batch_size": 16} | overrides)
    return Program(GanTask(config, FACTS, runs.first_devices(count)))


@functools.cache
def initial():
    return arrays.flatten(jax.device_get(program().initial_state({})))


def one_step(program, step=1):
    """The state after each update, and all the metrics."""
    state, states, metrics = program.place(initial()), [], {}
    for position in range(len(program.schedule)):
        batch = program.task.devices.put(BATCH)
        state, found = runs.run_update(program, position, state, batch, step)
        states.append(jax.tree.map(np.array, arrays.flatten(state)))
        metrics |= {name: value.item() for name, value in found.items()}
    return states, metrics


def distance(state, other, part):
    """Relative. With beta1 of zero, Adam's mu is the last gradient."""
    ours, theirs = (
        np.concatenate([each[name].ravel() for name in other if part in name])
        for each in (state, other)
    )
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


@pytest.fixture(scope="module")
def alone():
    return program()


def test_an_update_leaves_the_other_players_weights_and_optimiser(alone):
    def changed(before, after):
        return {
            ".".join(n.split(".")[:2]) for n in after if not np.array_equal(before[n], after[n])
        }

    (first, second), _ = one_step(alone)
    both = {"generator.stats", "critic.stats"}
    assert changed(initial(), first) == both | {"critic.params", "critic.optimizer_state"}
    trained = {"generator.params", "generator.optimizer_state", "average.params", "average.stats"}
    assert changed(first, second) == both | trained


def test_the_average_follows_the_generator_and_measures_its_own_statistics(alone):
    (_, state), _ = one_step(alone)
    name = "params.block1.conv1.kernel"
    wanted = 0.1 * initial()[f"generator.{name}"] + 0.9 * state[f"generator.{name}"]
    np.testing.assert_allclose(state[f"average.{name}"], wanted, atol=1e-6)

    settled = alone.finalize(alone.place(state))["average"]
    z, labels = RNG.standard_normal((256, 8), np.float32), RNG.integers(0, 3, 256)
    apply = jax.jit(alone.task.generator.apply, static_argnames=("train", "mutable"))
    with_batch, _ = apply(settled.variables, z, labels, train=True, mutable="batch_stats")
    stale = alone.place(state)["average"]
    errors = [
        abs(apply(each.variables, z, labels) - with_batch).mean() for each in (settled, stale)
    ]
    assert errors[0] < errors[1] / 4


def test_the_state_is_donated(alone):
    state = alone.place(initial())
    batches = [alone.task.devices.put(BATCH)] * alone.batches_per_step
    state, _ = alone.step(state, batches, 1)
    alone.step(state, batches, 2)
    assert state["critic"].params["dense"]["kernel"].is_deleted()


def test_eight_devices_take_the_same_step_with_an_eighth_of_the_work_each(alone):
    shared = program(8)
    ((_, state), metrics), ((_, wanted), wanted_metrics) = one_step(shared), one_step(alone)
    assert metrics == pytest.approx(wanted_metrics, rel=2e-3, abs=1e-5)
    assert distance(state, wanted, "critic.optimizer_state.0.mu") < 1e-4
    assert distance(state, wanted, "generator.optimizer_state.0.mu") < 2e-2
    assert distance(state, wanted, "batch_stats") < 1e-6
    for one, eight in zip(alone.compile().values(), shared.compile().values(), strict=True):
        assert eight.cost_analysis()["flops"] < one.cost_analysis()["flops"] / 6
        assert "all-gather" not in eight.as_text()


def test_bfloat16_computes_nearly_the_same_and_keeps_float32_state(alone):
    batch, state = alone.task.devices.put(BATCH), alone.place(initial())
    for step in range(20):
        state, _ = alone.step(state, [batch], step)
    trained = arrays.flatten(jax.device_get(state))

    rounded = {
        name: array.astype(jnp.bfloat16).astype(array.dtype) if ".params." in name else array
        for name, array in trained.items()
    }

    def after(program, position, state=trained):
        inputs = program.place(state), program.task.devices.put(BATCH)
        state, metrics = runs.run_update(program, position, *inputs, 20)
        return arrays.flatten(jax.device_get(state)), jax.device_get(metrics)

    narrow = program(2, precision="bfloat16", remat=True)
    for position, player in enumerate(["critic", "generator"]):
        (state, metrics), (wanted, wanted_metrics) = after(narrow, position), after(alone, position)
        assert {array.dtype.name for array in state.values()} == {"float32", "int32"}
        loss = f"loss/{player}"
        assert metrics[loss] == pytest.approx(wanted_metrics[loss], rel=0.02, abs=0.01)
        # Biases are left out: in front of a batch norm their true gradient is zero.
        gradients = rf"{player}\.optimizer_state\.0\.mu.*\.(kernel|gamma|beta)"
        names = [name for name in wanted if re.fullmatch(gradients, name)]
        # Rounding the weights alone flips ReLUs, and so moves a float32 gradient: by 1% in the
        # critic, and by up to 35% in the generator's first layers. That is each array's yardstick.
        errors, floors = (
            np.array([distance(each, wanted, name) for name in names])
            for each in (state, after(alone, position, rounded)[0])
        )
        assert len(names) > 15 and errors.max() > 1e-4
        np.testing.assert_array_less(errors, 2 * floors + 0.02)


def test_reusing_fakes_equals_two_updates_on_the_same_noise_for_less_work():
    joint, apart = program(reuse_fakes=True, **LEAN), program(**LEAN)
    step = joint.task.builder.step()

    def two_updates(state, batch, key):  # With one key, both draw the same noise.
        return step.generator_update(step.critic_update(state, batch, key)[0], batch, key)

    inputs = arrays.unflatten(joint.task.state_shapes, initial()), BATCH, jax.random.key(0)
    found, wanted = (
        arrays.flatten(jax.jit(update)(*inputs)[0])
        for update in (joint.schedule[0].apply, two_updates)
    )
    for player in ("critic", "generator"):
        assert distance(found, wanted, f"{player}.optimizer_state.0.mu") < 1e-4
        assert found[f"{player}.optimizer_state.0.count"] == 1
    assert joint.flops_per_step < 0.92 * apart.flops_per_step


@pytest.mark.parametrize("player", ["critic", "generator"])
def test_accumulation_averages_the_gradients_of_the_parts(player):
    whole, part = (program(accumulate=count, **LEAN).task for count in (2, 1))
    state, key = jax.device_put(arrays.unflatten(whole.state_shapes, initial())), jax.random.key(0)

    def gradient(task, batch, key):
        after, _ = getattr(task.builder.step(), f"{player}_update")(state, batch, key)
        return arrays.flatten(after[player].optimizer_state[0].mu)

    of_part = jax.jit(functools.partial(gradient, part))
    parts = [
        of_part({name: rows[index::2] for name, rows in BATCH.items()}, part_key)
        for index, part_key in enumerate(jax.random.split(key))
    ]
    found = jax.jit(functools.partial(gradient, whole))(BATCH, key)
    assert distance(found, jax.tree.map(lambda a, b: (a + b) / 2, *parts), "") < 1e-4


def test_clipping_bounds_every_weight_of_the_critic():
    task = program(**LEAN, **{"penalty.clip": 0.05, "optimizer.name": "rmsprop"}).task
    state = jax.tree.map(lambda s: np.zeros(s.shape, s.dtype), task.state_shapes)
    params = arrays.unflatten({"critic": {"params": state["critic"].params}}, initial())
    state["critic"] = state["critic"].replace(**params["critic"])
    state, metrics = jax.jit(task.builder.step().critic_update)(state, BATCH, jax.random.key(0))
    assert max(abs(x).max() for x in jax.tree.leaves(state["critic"].params)) == np.float32(0.05)
    assert metrics["updates/critic"] == 1


def test_paired_fakes_take_the_real_labels():
    for paired in (True, False):
        fakes = program(pair_labels=paired).task.builder.fakes
        _, _, labels, _ = jax.jit(fakes.draw)(BATCH, jax.random.key(0))
        assert np.array_equal(labels, BATCH["label"]) == paired


def test_the_schedule_is_a_plain_list_in_which_penalties_are_lazy():
    schedule = program(critic_steps=3, **{"penalty.r1": 1.0, "penalty.every": 4}).schedule
    assert [each.at(3).name for each in schedule] == ["critic"] * 3 + ["generator"]
    assert [each.at(5).name for each in schedule[:2]] == ["penalised critic", "critic"]
    assert [each.reads_batch for each in schedule] == [True, True, True, False]


def test_a_penalty_at_every_step_needs_no_update_without_it():
    always = program(**{"penalty.r1": 1.0, "penalty.every": 1})
    assert [each.name for each in always.traced] == ["penalised critic", "generator"]


def test_a_sharded_optimiser_gathers_only_the_updated_weights(monkeypatch):
    monkeypatch.setattr("jaxgan.tasks.base._LEAST_SHARDED_MOMENT", 2000)
    sharded = program(8, shard_optimizer=True, **LEAN)
    count = sum(
        not each.is_fully_replicated for each in jax.tree.leaves(sharded.shardings["critic"])
    )
    text = next(iter(sharded.traced.values())).lower().compile().as_text()
    found = hlo.collectives(text)
    assert found.keys() == {"all-reduce", "all-gather"}
    assert len(found["all-gather"]) == count / 2  # Adam keeps two arrays for each weight.


def test_beside_batch_norms_an_update_has_one_all_reduce_and_no_other_collective():
    spread = program(4)
    norms = sum(name.endswith(".mean") for name in initial() if name.startswith("generator"))
    assert norms == 7
    # The critic's update runs the generator forwards, and the generator's runs it backwards too.
    for compiled, passes in zip(spread.compile().values(), (1, 2), strict=True):
        found = hlo.collectives(compiled.as_text())
        assert {kind: len(each) for kind, each in found.items()} == {
            "all-reduce": passes * norms + 1
        }


@pytest.mark.parametrize("form", ["dilated", "transposed", "phases"])
def test_the_default_model_convolves_in_bfloat16_alone(form):
    config = jaxgan.load_config("sagan.py", {"precision": "bfloat16", "folding": form})
    full = Program(GanTask(config, GanTask.assumed_facts(config), runs.first_devices(1)))
    for traced in full.traced.values():
        types = re.findall(r"(\w+)\[[\d,]+\] = conv_general_dilated", str(traced.jaxpr))
        assert set(types) == {"bf16"}
