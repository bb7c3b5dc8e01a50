"""Any Flax module that keeps the protocol trains, resumes, samples and exports."""

import dataclasses
import io

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from PIL import Image

import jaxgan
from jaxgan import UserError
from jaxgan.exports.exporting import export
from jaxgan.tasks.gan import losses
from jaxgan.tasks.gan.task import GanTask
from jaxgan.training.program import Program
from jaxgan.training.workdir.stored import starting_weights
from tests import runs
from tests.tasks.classifier.samples import COLOURS, swatch, write_swatches

FACTS = {"class_names": list("abc"), "channels": 3}


class Everything(nn.Module):
    """A frozen layer, batch norm, dropout, noise and a counter."""

    always_noisy: bool = True

    @nn.compact
    def __call__(self, x, train):
        frozen = self.variable(
            "frozen", "mix", lambda: jax.random.normal(self.make_rng(), (32, 32))
        )
        calls = self.variable("counters", "calls", jnp.zeros, (), jnp.int32)
        if train:
            calls.value += 1
        x = nn.BatchNorm(use_running_average=not train)(nn.Dense(32)(x) @ frozen.value + 3)
        if train or self.always_noisy:
            x += 0.1 * jax.random.normal(self.make_rng("noise"), x.shape)
        return nn.Dropout(0.1, deterministic=not train)(nn.relu(x))


class Generator(nn.Module):
    spec: jaxgan.Spec
    bare: bool = False

    @nn.compact
    def __call__(self, z, labels, train):
        x = z + nn.Embed(self.spec.classes, z.shape[1], name="classes")(labels)
        x += self.param("embedding", nn.initializers.normal(), (5, z.shape[1])).sum(axis=0)
        return jnp.tanh(
            nn.DenseGeneral(self.spec.shape)(x if self.bare else Everything()(x, train))
        )


class Critic(nn.Module):
    bare: bool = False

    @nn.compact
    def __call__(self, images, labels, train):
        x = images.reshape(len(images), -1)
        return nn.Dense(1)(x if self.bare else Everything()(x, train))[:, 0]


class Features(nn.Module):
    @nn.compact
    def __call__(self, images, train):
        return Everything(always_noisy=False)(images.mean(axis=(1, 2)), train)


def config_for(source="unread", **changes):
    jaxgan.register_gan("own")(lambda spec, bare=False: (Generator(spec, bare), Critic(bare)))
    own = {"model.blocks": "own", "data.source": source, "data.image_size": 20, "batch_size": 24}
    return runs.tiny_gan(own | changes)


def task_for(count=1, **changes):
    return GanTask(config_for(**changes), FACTS, runs.first_devices(count))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    colours = dict(
        zip(["<b>blue</b>".replace("/", ""), "green", "red"], COLOURS.values(), strict=True)
    )
    return write_swatches(tmp_path_factory.mktemp("photos"), 12, colours)


def train(photos, workdir, **changes):
    settings = {"accumulate": 3, "penalty.r1": 1.0, "penalty.every": 1, "eval.features": "swd"}
    config = config_for(photos, **settings, **changes)
    jaxgan.train(config, workdir, devices=runs.first_devices(2))
    return workdir


@pytest.fixture(scope="module")
def workdir(photos, tmp_path_factory):
    return train(photos, tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def model(workdir):
    return jaxgan.load(workdir, devices=runs.first_devices(2))


def test_it_is_scored_watched_and_resumed_exactly(workdir, photos, tmp_path):
    assert list(runs.logged(workdir, "eval/swd")) == list(runs.logged(workdir, "health/variety"))
    train(photos, tmp_path, steps=2)
    train(photos, tmp_path)
    runs.assert_identical(runs.saved_state(tmp_path), runs.saved_state(workdir))


def test_frozen_parts_stay_and_pass_gradients_while_other_state_moves(workdir):
    before, after = runs.saved_state(workdir, 2), runs.saved_state(workdir, 4)
    moved = {name for name in after if not np.array_equal(before[name], after[name])}
    for player in ("generator", "critic", "average"):
        assert f"{player}.stats.frozen.Everything_0.mix" in after.keys() - moved
        assert f"{player}.params.Everything_0.Dense_0.kernel" in moved
        assert f"{player}.stats.batch_stats.Everything_0.BatchNorm_0.mean" in moved
    assert after["critic.stats.counters.Everything_0.calls"] == 8


def test_stock_batch_norm_gets_standing_statistics(model):
    weights = jax.device_get(model.weights)
    params, frozen = weights["params"], weights["frozen"]["Everything_0"]["mix"]
    x = model.noise(range(3000)) + np.tile(params["classes"]["embedding"], (1000, 1))
    dense = params["Everything_0"]["Dense_0"]
    x = ((x + params["embedding"].sum(axis=0)) @ dense["kernel"] + dense["bias"]) @ frozen + 3
    found = weights["batch_stats"]["Everything_0"]["BatchNorm_0"]
    assert found["var"].mean() == pytest.approx(x.var(axis=0).mean(), rel=0.3)
    assert found["mean"].mean() == pytest.approx(x.mean(), rel=0.15)


def test_generate_apply_and_an_export_draw_the_same_images(workdir, model, tmp_path):
    z, labels = model.noise(range(70)), np.arange(70, dtype=np.int32) % 3
    images = model.generate(z, labels)
    np.testing.assert_allclose(model.apply(z[67:], labels[67:]), images[67:], atol=1e-4)
    export(workdir, tmp_path / "out", "stablehlo")
    program = jax.export.deserialize(bytearray((tmp_path / "out/model.stablehlo").read_bytes()))
    np.testing.assert_allclose(program.call(z[65:], labels[65:]), images[65:], atol=1e-4)


def test_apply_has_a_gradient_that_leads_to_a_target(model):
    target, z = model.generate(model.noise([1]), [0]), model.noise([0])
    error = jax.jit(jax.value_and_grad(lambda z: jnp.square(model.apply(z, [0]) - target).mean()))
    first = error(z)[0]
    for _ in range(50):
        z = z - 3 * error(z)[1]
    assert error(z)[0] < first / 10


def test_one_class_is_named_without_a_list(model):
    assert model.sample(2, classes="red").labels.tolist() == [2, 2]
    assert model.sample(2, classes=np.int64(0)).labels.tolist() == [0, 0]


def test_a_model_and_its_samples_show_themselves_with_text_escaped(model):
    assert Image.open(io.BytesIO(model.sample(4)._repr_png_())).size == (42, 42)
    assert Image.open(io.BytesIO(model._repr_png_())).height == 3 * 22 - 2
    page = model._repr_html_()
    assert "&lt;b&gt;blue" in page and "<b>blue" not in page and "data:image/png" in page


def test_a_warm_start_renumbers_only_what_belongs_to_classes(workdir):
    config = config_for(warm_start=workdir)
    task = GanTask(config, FACTS | {"class_names": ["red", "new"]}, runs.first_devices(1))
    given, before = starting_weights(task), runs.saved_state(workdir)
    table = before["average.params.classes.embedding"]
    found = given["generator.params.classes.embedding"]
    np.testing.assert_array_equal(found, [table[2], table.mean(axis=0)])
    for name in ("average.params.embedding", "critic.stats.frozen.Everything_0.mix"):
        np.testing.assert_array_equal(given[name], before[name])


def test_networks_with_parameters_alone_train(photos, tmp_path):
    config = config_for(photos, steps=2, reuse_fakes=True, **{"model.options.bare": True})
    jaxgan.train(config, tmp_path, devices=runs.first_devices(1))
    assert jaxgan.load(tmp_path).sample(3).images.shape == (3, 20, 20, 3)


def test_eight_devices_share_the_work_and_the_noise():
    one, eight = (Program(task_for(count, batch_size=1024)).compile() for count in (1, 8))
    for whole, share in zip(one.values(), eight.values(), strict=True):
        assert share.cost_analysis()["flops"] < whole.cost_analysis()["flops"] / 7
        assert "all-gather" not in share.as_text()


def test_each_device_samples_as_many_rows_as_a_single_one():
    assert task_for(8).renderer.rows == 8 * task_for(1).renderer.rows


def test_a_critic_with_batch_norm_sees_that_all_fakes_are_too_dark():
    class Brightness(nn.Module):
        @nn.compact
        def __call__(self, images, labels, train):
            return nn.BatchNorm(not train)(images.mean(axis=(1, 2, 3))[:, None])[:, 0]

    jaxgan.register_gan("brightness")(lambda spec: (Generator(spec, True), Brightness()))
    task = task_for(**{"model.blocks": "brightness"})
    batch = {"image": np.full((24, 20, 20, 3), 255, np.uint8), "label": np.zeros(24, np.int32)}
    state = jax.jit(task.init_state)(jax.random.key(0))
    _, metrics = jax.jit(task.schedule()[1].apply)(state, batch, jax.random.key(0))
    assert metrics["loss/generator"] == pytest.approx(1, abs=0.01)


def module(function):
    class Module(nn.Module):
        @nn.compact
        def __call__(self, images, labels, train):
            return function(self, nn.Dense(1)(images.mean(axis=(1, 2))), train)

    return Module()


class Untrainable(nn.Module):
    def __call__(self, images, labels):
        return images


@pytest.mark.parametrize(
    ("networks", "words"),
    [
        (lambda spec: Critic(), r"must return \(generator, critic\)"),
        (lambda spec: (Generator, Critic()), "generator of 'bad' must be an instance"),
        (
            lambda spec: (Critic(True), Critic()),
            r"must return one array of shape \(24, 20, 20, 3\)",
        ),
        (lambda spec: (Generator(spec), Untrainable()), r"called as \(images, labels, train\)"),
        (lambda spec: (Generator(spec), module(lambda m, x, t: x)), r"returns \(24, 1\)"),
        (lambda spec: (Generator(spec), module(lambda m, x, t: (x, x))), "returns tuple"),
        (
            lambda spec: (Generator(spec), module(lambda m, x, t: x @ x)),
            r"(?s)test_protocol.*x @ x",
        ),
        (
            lambda spec: (Generator(spec), module(lambda m, x, t: m.sow("seen", "x", x) * x[:, 0])),
            "changes the names, shapes or types in its collection 'seen'",
        ),
        (lambda spec, depth: None, "missing a required argument: 'depth'. Its options are: depth"),
    ],
)
def test_a_broken_network_is_refused_before_compiling(networks, words):
    jaxgan.register_gan("bad")(networks)
    with pytest.raises(UserError, match=words):
        task_for(**{"model.blocks": "bad"})


def test_a_loss_that_reads_the_real_logits_gets_them(monkeypatch):
    def traced(loss):
        program = Program(task_for(loss=loss, **{"model.options.bare": True}))
        return [each.lower().as_text() for each in program.traced.values()]

    softplus = jax.nn.softplus
    jaxgan.register_loss("paired", lambda r, f: softplus(f - r), lambda r, f: softplus(r - f))
    # A registered loss cannot say that it is relative, which only one logged number depends on.
    monkeypatch.setattr(
        losses, "RELATIVISTIC", dataclasses.replace(losses.RELATIVISTIC, relative=False)
    )
    assert traced("paired") == traced("relativistic")
    jaxgan.register_loss("square", lambda r, f: r[:, None] - f, lambda r, f: -f)
    with pytest.raises(UserError, match=r"critic's function of the loss 'square'.*\(24, 24\)"):
        traced("square")


def test_an_own_backbone_learns_and_keeps_all_its_collections(photos, tmp_path):
    jaxgan.register_backbone("own")(lambda spec: Features())
    settings = {"model": {"backbone": "own", "freeze": "none"}, "steps": 40, "rate.peak": 0.03}
    settings |= {"data": {"source": photos, "image_size": 8}, "optimizer.schedule": "cosine"}
    config = jaxgan.load_config("classifier:quick", settings | {"checkpoint_every": 20})
    jaxgan.train(config, tmp_path, devices=runs.first_devices(1))
    assert runs.saved_state(tmp_path)["classifier.stats.counters.backbone.Everything_0.calls"] == 40
    found = jaxgan.load(tmp_path).predict([swatch(colour, 99) for colour in COLOURS.values()])
    assert found.argmax(axis=1).tolist() == [0, 1, 2]


def test_plain_sgd_has_its_updates_counted():
    sgd = optax.sgd(0.5)
    player = jaxgan.Player.create({"params": jnp.ones(1)}, sgd).apply_gradients(jnp.ones(1), sgd)
    assert (player.update_count, player.params) == (1, 0.5)
