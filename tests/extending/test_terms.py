"""Users' terms and sown losses, and a `Step` that is made from other parts than a config's."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxgan
from jaxgan.tasks.gan import ema
from jaxgan.tasks.gan.fakes import Examples, Pair
from jaxgan.tasks.gan.optimizer import Optimizer, Rule
from jaxgan.tasks.gan.task import GanTask
from jaxgan.training.workdir import arrays
from tests import runs

pytestmark = pytest.mark.usefixtures("one_device")

KEY = jax.random.key(0)
IMAGES = np.random.default_rng(0).integers(0, 256, (8, 8, 8, 1), np.uint8)
BATCH = {"image": IMAGES, "label": np.arange(8, dtype=np.int32) % 2}
REAL = IMAGES * np.float32(2 / 255) - 1
SMALL = runs.TINY_GAN | {"model.blocks": "small", "data.image_size": 8}


class Generator(nn.Module):
    sows: str = ""

    @nn.compact
    def __call__(self, z, labels, train):
        if self.sows and train:
            self.sow(self.sows, "size", jnp.square(z))
        return jnp.tanh(nn.DenseGeneral((8, 8, 1))(z.reshape(len(z), -1)))


class Critic(nn.Module):
    sows: str = ""

    @nn.compact
    def __call__(self, images, labels, train):
        if self.sows:
            self.sow(self.sows, "pull", 3 * self.param("extra", nn.initializers.ones, ()))
        x = nn.Conv(3, (2, 2), 2, name="late")(nn.relu(nn.Conv(2, (2, 2), 2, name="start")(images)))
        return nn.Dense(1)(x.reshape(len(x), -1))[:, 0]


class Brightness(nn.Module):
    """It learns the mean of the real images, and counts its calls."""

    @nn.compact
    def __call__(self, step):
        calls = self.variable("counts", "calls", lambda: jnp.float32(-1))
        calls.value += 1
        guess = self.param("guess", nn.initializers.ones, ())
        return jnp.square(guess - step.real.mean()), {"brightness/guess": guess}


@pytest.fixture(scope="module", autouse=True)
def registered():
    jaxgan.register_gan("small")(lambda spec, g="", c="": (Generator(g), Critic(c)))
    jaxgan.register_term("dark", player="generator")(lambda step: step.fake.mean())
    jaxgan.register_term("brightness", player="critic")(Brightness)
    jaxgan.import_code(runs.ROOT / "examples/own_term.py")


def task_with(changes):
    config = jaxgan.load_config("sagan.py:quick", SMALL | changes)
    return GanTask(config, {"class_names": ["a", "b"], "channels": 1}, runs.first_devices(1))


def update(player, changes):
    """The first state, and the gradients and metrics of one update of `player`."""
    task = task_with({"pair_labels": True} | changes)
    before = jax.jit(task.init_state)(KEY)
    after, metrics = jax.jit(getattr(task.builder.step(), f"{player}_update"))(before, BATCH, KEY)
    return before, arrays.flatten(after[player].optimizer_state[0].mu), metrics  # As beta1 is 0.


def test_a_term_adds_its_gradient_by_its_weight_and_is_logged_unweighted():
    @jaxgan.register_term("low", player="critic")
    def low(step):
        return jnp.square(step.critic(step.real, step.labels)).mean()

    def by_hand(params):
        return jnp.square(Critic().apply({"params": params}, REAL, None, True)).mean()

    state, without, plain = update("critic", {})
    _, found, metrics = update("critic", {"terms.low": 10})
    value, gradient = jax.value_and_grad(by_hand)(state["critic"].params)
    np.testing.assert_allclose(metrics["loss/low"], value, rtol=1e-5)
    np.testing.assert_allclose(metrics["loss/critic"], plain["loss/critic"], rtol=1e-5)
    for name, wanted in arrays.flatten(gradient).items():
        np.testing.assert_allclose(found[name] - without[name], 10 * wanted, atol=1e-5)


def test_a_generators_term_moves_the_generator_alone():
    for player, differs in (("generator", True), ("critic", False)):
        (_, found, metrics), (_, without, _) = update(player, {"terms.dark": 5}), update(player, {})
        assert any(not np.allclose(found[name], without[name]) for name in found) == differs
        assert ("loss/dark" in metrics) == differs


def test_the_critics_features_are_its_maps_from_first_to_last():
    @jaxgan.register_term("matching", player="generator")
    def matching(step):
        real, fake = (step.critic_features(each, step.labels) for each in (step.real, step.fake))
        assert [each.shape for each in real] == [(8, 4, 4, 2), (8, 2, 2, 3)]
        return sum(jnp.abs(a - b).mean() for a, b in zip(real, fake, strict=True))

    assert update("generator", {"terms.matching": 1})[2]["loss/matching"] > 0


def test_a_terms_own_variables_train_and_resume_exactly(tmp_path):
    def train(name, steps):
        config = jaxgan.load_config("sagan.py:quick", SMALL | terms | {"steps": steps})
        jaxgan.train(config, tmp_path / name, devices=runs.first_devices(2))
        return runs.saved_state(tmp_path / name)

    terms = {"terms": {"brightness": 1.0, "consistency": 2}}
    train("broken", 2)
    runs.assert_identical(state := train("broken", 4), train("whole", 4))
    assert state["brightness.stats.counts.calls"] == 4
    assert state["brightness.params.guess"] == pytest.approx(1 - 4e-3, abs=1e-4)
    assert min(runs.logged(tmp_path / "whole", "loss/consistency").values()) > 0
    assert runs.logged(tmp_path / "whole", "brightness/guess")[1] == 1
    with pytest.raises(jaxgan.UserError, match=r"config\.terms.*consistency"):
        jaxgan.train(None, tmp_path / "whole", overrides={"terms.consistency": "3", "steps": 6})


def test_an_edited_term_is_a_change_to_the_run(tmp_path):
    def register(power):
        jaxgan.register_term("edited", player="critic")(lambda step: step.real.mean() ** power)

    register(2)
    config = jaxgan.load_config("sagan.py:quick", SMALL | {"terms.edited": 1, "steps": 2})
    jaxgan.train(config, tmp_path, devices=runs.first_devices(1))
    register(4)
    with pytest.raises(jaxgan.UserError, match="the code of your term 'edited'"):
        jaxgan.train(None, tmp_path, overrides={"steps": 4})


def test_sown_losses_are_added():
    _, gradients, metrics = update("critic", {"model.options.c": "losses"})
    assert (gradients["extra"], metrics["loss/critic_sown"]) == (3, 3)
    _, _, metrics = update("generator", {"model.options.g": "losses"})
    assert metrics["loss/generator_sown"] == pytest.approx(1, abs=0.5)


def test_a_value_that_nothing_would_read_is_refused():
    with pytest.raises(jaxgan.UserError, match="collection 'extras' only in training"):
        task_with({"model.options.g": "extras"})


@pytest.mark.parametrize(
    ("function", "weight", "message"),
    [
        (lambda step: step.real, 1, r"returns shape \(8, 8, 8, 1\) for a loss"),
        (lambda step: None, 1, "returns None"),
        (lambda step: (0.0, 1.0), 1, "a scalar and a dict"),
        (lambda step: step.reel, 1, "The term 'faulty' failed"),
        (lambda step: 0.0, -1, "config.terms.faulty is -1"),
        (lambda step: 0.0, "heavy", "must be a number"),
    ],
)
def test_a_mistake_in_a_term_is_named_from_shapes_alone(function, weight, message):
    jaxgan.register_term("faulty", player="critic")(function)
    with pytest.raises(jaxgan.UserError, match=message):
        task_with({"terms.faulty": weight}).state_shapes  # noqa: B018


def test_a_term_cannot_overwrite_what_steers_training():
    jaxgan.register_term("loud", player="critic")(lambda step: (0.0, {"critic/real_sign": 1.0}))
    with pytest.raises(jaxgan.UserError, match="logs 'critic/real_sign', which is logged already"):
        update("critic", {"terms.loud": 1})


def test_a_term_that_shares_a_built_in_ones_name_trains_with_its_own_player_alone():
    jaxgan.register_term("sown", player="generator")(Brightness)
    assert "updates/sown" not in update("critic", {"terms.sown": 1})[2]


def test_the_next_command_names_the_file_of_a_term(tmp_path, capsys):
    file, flags = runs.ROOT / "examples/own_term.py", runs.flags(SMALL | {"steps": 1})
    assert runs.run_command("train", f"--config={file}", f"--workdir={tmp_path}", *flags) == 0
    codes = f"--code={__file__} --code={file}"  # The networks are this file's.
    assert f"jaxgan sample {tmp_path} {codes} --out" in capsys.readouterr().err


def test_a_name_or_player_that_cannot_be_is_refused():
    with pytest.raises(jaxgan.UserError, match="names the term 'consistancy'.*'consistency'"):
        task_with({"terms.consistancy": 1})
    with pytest.raises(jaxgan.UserError, match="cannot be called 'critic'"):
        jaxgan.register_term("critic", player="critic")
    with pytest.raises(jaxgan.UserError, match="not 'discriminator'"):
        jaxgan.register_term("mine", player="discriminator")


def test_two_pairs_of_networks_that_take_pictures_share_one_state():
    task, adam = task_with({}), optax.adam(1e-2)
    first, base = jax.jit(task.init_state)(KEY), task.builder.step()
    painter = jaxgan.Player.create(Generator().init(KEY, REAL, None, False), adam)
    state = {"augment": first["augment"]}

    def step_to(side, source):
        def make_fakes(state, batch, key):
            fake = Generator().apply(state[f"to_{side}"].variables, batch[source], None, True)
            return Pair(Examples(batch[side], batch[source]), Examples(fake, batch[source]), key)

        names = f"to_{side}", f"judge_{side}", f"average_{side}"
        state.update(zip(names, (painter, first["critic"], painter), strict=True))
        return dataclasses.replace(
            base,
            make_fakes=make_fakes,
            critic=dataclasses.replace(base.critic, name=names[1]),
            optimizer=Optimizer(dict.fromkeys(names, Rule(adam, 1e-2)), task.devices),
            average=ema.Average(0.9, name=names[2], generator=names[0]),
            generator=names[0],
        )

    def moved(step):
        def both(state):
            batch = {"a": REAL, "b": -REAL}
            return step.generator_update(step.critic_update(state, batch, KEY)[0], batch, KEY)[0]

        before, after = map(arrays.flatten, (state, jax.jit(both)(state)))
        return {name.split(".")[0] for name in after if np.any(after[name] != before[name])}

    steps = {"a": step_to("a", "b"), "b": step_to("b", "a")}
    for side, step in steps.items():
        assert moved(step) == {f"to_{side}", f"judge_{side}", f"average_{side}"}
