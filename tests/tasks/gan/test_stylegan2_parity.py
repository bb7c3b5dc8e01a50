"""StyleGAN2's training against the outputs of NVIDIA's implementation."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxgan.imports import stylegan
from jaxgan.models.gan.stylegan2.critic import with_batch_deviation
from jaxgan.pretrained.stylegan_file import read_snapshot
from jaxgan.settings import loading
from jaxgan.tasks.gan.critic import with_squared_gradient_norms
from jaxgan.tasks.gan.fakes import Examples
from jaxgan.tasks.gan.task import GanTask
from jaxgan.tasks.gan.terms import path_length
from jaxgan.training.workdir import arrays
from tests import runs
from tests.tasks.gan.golden import FOLDER, gradient_error, parameter_counts
from tests.tasks.gan.golden import loss as loss_of

KEY = jax.random.key(0)


class Golden:
    def __init__(self, name, overrides):
        manifest, table = stylegan.convert(read_snapshot(f"{FOLDER}/stylegan2_{name}.pkl"), name)
        loading.customise(manifest.config, {"batch_size": 4, "augment.kinds": ()} | overrides)
        self.task = manifest.task(runs.first_devices(1))
        self.state = arrays.unflatten(self.task.state_shapes, table)
        self.theirs = dict(np.load(FOLDER / f"stylegan2_{name}.npz"))
        self.z, self.labels = self.theirs["in/z"], self.theirs["in/labels"]
        self.real = Examples(self.theirs["in/real"], self.labels)

    def gradient(self, name):
        prefix = f"gradient/{name}/"
        named = {k.removeprefix(prefix): v for k, v in self.theirs.items() if k.startswith(prefix)}
        return stylegan.to_variables(named)["params"]

    def generate(self, params, **options):
        variables = self.state["generator"].variables | {"params": params}
        return self.task.generator.apply(variables, self.z, self.labels, **options)


@pytest.fixture(scope="module", params=[("classes", "products"), ("plain", "literal")], ids=str)
def golden(request):
    name, form = request.param
    return Golden(name, {"folding": form, "penalty.r1": 0.5})


def test_images_logits_losses_and_gradients(golden):
    step, critic, labels = golden.task.builder.step(), golden.state["critic"], golden.labels

    def generator_loss(params):
        fake = Examples(golden.generate(params), labels)
        return loss_of(step, "generator", golden.state, golden.real, fake).value, fake

    def critic_loss(params, fake):
        return loss_of(step, "critic", golden.state, golden.real, fake, params).value

    @jax.jit
    def compute(generator, of_critic):
        (loss, fake), gradient = jax.value_and_grad(generator_loss, has_aux=True)(generator)
        found = {"fake": fake.images, "loss/generator": loss, "generator": gradient}
        found["loss/critic"], found["critic"] = jax.value_and_grad(critic_loss)(of_critic, fake)
        for side, rows in (("real", golden.real), ("fake", fake)):
            found[f"logits/{side}"] = golden.task.critic.apply({"params": of_critic}, *rows)
        return found

    found = compute(golden.state["generator"].params, critic.params)
    np.testing.assert_allclose(found["fake"], golden.theirs["fake"], atol=2e-5, rtol=0)
    for name in ("logits/real", "logits/fake", "loss/critic", "loss/generator"):
        np.testing.assert_allclose(
            found[name], golden.theirs[name], atol=1e-5, rtol=0, err_msg=name
        )
    for player in ("generator", "critic"):
        assert gradient_error(found[player], golden.gradient(player)) < 1e-4, player


def test_the_lazy_r1_update(golden):
    @jax.jit
    def compute(state):
        judge = functools.partial(golden.task.critic.apply, state["critic"].variables)
        _, r1 = with_squared_gradient_norms(lambda x: (judge(x, golden.labels), 0), golden.real[0])
        batch = {"image": (golden.real.images + 1) * 127.5, "label": golden.labels}
        (update,) = (each for each in golden.task.schedule() if each.name == "penalty")
        return r1, *update.apply(state, batch, KEY)

    r1, state, metrics = compute(golden.state)
    np.testing.assert_allclose(r1, golden.theirs["r1"], rtol=2e-5)
    np.testing.assert_allclose(2 * metrics["penalty/r1"], golden.theirs["loss/r1"], rtol=2e-5)
    # With beta1 of zero, Adam's mu is the gradient: here of 16 times gamma / 2 times the mean.
    adam = jax.device_get(state["critic"].optimizer_state[0])
    assert gradient_error(jax.tree.map(lambda x: x / 4, adam.mu), golden.gradient("r1")) < 2e-4
    mu, nu = (each["b4"]["fc"]["kernel"] for each in (adam.mu, adam.nu))
    np.testing.assert_allclose(nu, (1 - 0.99 ** (16 / 17)) * mu**2, rtol=1e-4, atol=1e-30)


def test_path_lengths_and_their_gradient(golden):
    def loss(params):
        variables = golden.state["generator"].variables | {"params": params}
        styles, noise = golden.generate(params, method="styles"), golden.theirs["in/path_noise"]
        lengths = path_length.lengths(golden.task.generator, variables, styles, noise)
        return jnp.square(lengths).mean(), lengths

    gradient, lengths = jax.jit(jax.grad(loss, has_aux=True))(golden.state["generator"].params)
    np.testing.assert_allclose(lengths, golden.theirs["path_lengths"], rtol=2e-5)
    assert gradient_error(gradient, golden.gradient("path_length")) < 2e-4


@pytest.mark.parametrize(
    ("overrides", "counts"),
    [
        ({"data.image_size": 64}, (22_243_608, 23_407_361)),
        ({"data.image_size": 128}, (22_949_277, 23_882_369)),
        ({"model.options.mapping_layers": 8}, (24_767_458, 24_001_089)),
    ],
)
def test_the_parameter_counts(overrides, counts):
    assert parameter_counts("stylegan2.py", overrides) == counts


def test_training_mixes_styles_at_a_uniform_slot_and_moves_their_average():
    golden = Golden("plain", {})
    variables, z = golden.state["generator"].variables, np.tile(golden.z[:1], (4000, 1))
    apply = functools.partial(golden.task.generator.apply, method="styles", mutable="moving")
    styles, moved = jax.jit(lambda: apply(variables, z, z[:, 0], True, rngs={"noise": KEY}))()
    own = np.asarray(styles == styles[:, :1]).all(axis=2)
    assert (np.diff(own.astype(int)) <= 0).all()
    shares = np.bincount(own.sum(axis=1)) / len(z)
    np.testing.assert_allclose(shares, [0, *[0.9 / 7] * 7, 0.1], atol=0.02)
    wanted = 0.995 * variables["moving"]["mapping"]["w_avg"] + 0.005 * styles[0, 0]
    np.testing.assert_allclose(moved["moving"]["mapping"]["w_avg"], wanted, atol=1e-6)


def test_the_deviation_never_mixes_groups_or_reals_with_fakes():
    x = np.random.default_rng(0).standard_normal((16, 2, 2, 3), np.float32)
    found = with_batch_deviation(x, group=4, batches=2)[:, 0, 0, -1]
    for rows in (np.s_[0:8:2], np.s_[1:8:2], np.s_[8:16:2], np.s_[9:16:2]):
        np.testing.assert_allclose(found[rows], x[rows].std(axis=0).mean(), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "classes"), [("plain", ["a", "b"]), ("classes", []), ("classes", list("01234"))]
)
def test_a_warm_start_that_changes_the_classes_keeps_the_styles(name, classes):
    golden = Golden(name, {})
    old, players = golden.task, {n: each.variables for n, each in golden.state.items()}
    if not classes:  # The class that is folded in is the mean one, so here all are alike.
        embed = players["generator"]["params"]["mapping"]["embed"]
        embed["kernel"] = np.repeat(embed["kernel"][:1], 3, axis=0)
    new = GanTask(old.config, old.facts | {"class_names": classes}, old.devices)
    given = arrays.flatten(new.warm_start(players, old.facts)["generator"])
    shapes = new.state_shapes["generator"].variables
    ones = arrays.flatten(jax.tree.map(lambda x: np.ones(x.shape, x.dtype), shapes))
    before, after = (
        task.generator.apply(variables, golden.z, np.zeros(4, int), method="styles")
        for task, variables in (
            (old, players["generator"]),
            (new, arrays.unflatten(shapes, ones | given)),
        )
    )
    np.testing.assert_allclose(after, before, atol=1e-5)
