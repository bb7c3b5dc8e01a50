"""Whole runs of translators: learning, resuming, scores, exports and fine-tuning."""

import shlex

import flax.linen as nn
import jax
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

import jaxgan
from jaxgan.tasks.translation import pool
from tests import runs
from tests.extending.conftest import registries_as_they_were  # noqa: F401
from tests.pretrained.timm_files import timm_tensors
from tests.tasks.translation.samples import TINY, blobs, write, write_pairs
from tests.tasks.translation.test_parity import GOLDEN

pytestmark = pytest.mark.usefixtures("one_device")


def two_sets(folder):
    sides = {"source": range(12), "target": range(20, 29)}
    return {
        f"data.{key}": str(write(folder / key, map(blobs, seeds))) for key, seeds in sides.items()
    }


def test_a_paired_run_learns_shows_what_translate_gives_and_is_exported(tmp_path):
    settings = {"data.source": str(write_pairs(tmp_path / "pairs", range(24))), "steps": 150}
    settings |= {"optimizer.generator_lr": 0.02, "eval.features": "none"}
    settings |= {"eval_every": 50, "log_every": 50, "sample_every": 1000}
    settings["model.options"] = {"levels": 1, "blocks": 0, "keeps_input": False}
    jaxgan.train(jaxgan.load_config("pix2pix.py", TINY | settings), run := tmp_path / "run")
    psnr, kept = (runs.logged(run, f"eval/{key}")[150] for key in ("psnr", "content_kept"))
    assert psnr > 17 and kept == 1
    model = jaxgan.load(run, "last")
    inputs = model.task._shown[0]
    sheet = np.asarray(Image.open(run / "samples/samples_0000150.png"))
    np.testing.assert_array_equal(sheet[18:34, -16:], model.translate(inputs)[-1])

    jaxgan.export(run, out := tmp_path / "export", "stablehlo", step="last")
    assert str(tmp_path) not in (out / "config.json").read_text()
    found = jax.export.deserialize((out / "model.stablehlo").read_bytes()).call(inputs)
    assert abs((found + 1) * 127.5 - np.stack(jaxgan.load(out).translate(inputs))).max() < 0.51


def test_a_cycle_resumes_exactly_with_its_pools_and_translates_both_ways(tmp_path):
    settings = TINY | two_sets(tmp_path) | {"steps": 5, "cycle.pool": 3, "data.target_channels": 1}
    config = jaxgan.load_config("cyclegan.py", settings | {"cycle.identity": 0.0})
    jaxgan.train(config, tmp_path / "unbroken")
    jaxgan.train(config, run := tmp_path / "run", overrides={"steps": 3})
    jaxgan.train(None, run, overrides={"steps": 5})
    state = runs.saved_state(run)
    runs.assert_identical(state, runs.saved_state(tmp_path / "unbroken"))
    assert state["pool.stats.count"] == 3 and state["backward_pool.stats.images"].std() > 0.01
    assert runs.logged(run, "eval/swd_of_inputs")[5] > 0
    (there,) = (model := jaxgan.load(run)).translate([blobs(0, 10, 14)])
    assert (there.shape, model.translate([there], reverse=True)[0].shape) == (
        (10, 14, 1),
        (10, 14, 3),
    )


def test_the_pool_keeps_every_fake_until_it_is_full_and_then_swaps_half():
    exchange, held, olds = jax.jit(pool.exchange), pool.empty(50, (1, 1, 1)), 0
    for step in range(300):
        fakes = 1 + np.arange(4 * step, 4 * step + 4, dtype=np.float32).reshape(4, 1, 1, 1)
        before = set(np.ravel(held.stats["images"]).tolist()) - {0}
        held, seen = exchange(held, fakes, jax.random.key(step))
        after, seen = set(np.ravel(held.stats["images"]).tolist()) - {0}, np.ravel(seen)
        old = seen != fakes.ravel()
        assert len(after) == min(4 * step + 4, 50) and set(seen[old].tolist()) == before - after
        olds += old.sum()
    assert olds / (1200 - 50) == pytest.approx(0.5, abs=0.05)


def test_a_generator_that_ignores_its_input_is_never_the_best(tmp_path):
    class Constant(nn.Module):
        @nn.compact
        def __call__(self, images, train):
            return 0 * images + self.param("picture", nn.initializers.normal(0.3), (16, 16, 3))

    class Critic(nn.Module):
        @nn.compact
        def __call__(self, images, inputs, train):
            return nn.Dense(1)(images - inputs)

    jaxgan.register_translator("constant")(lambda spec, **_: (Constant(), Critic()))
    jaxgan.register_term("dark", player="generator")(lambda step: step.fake.mean())
    settings = {"data.source": str(write_pairs(tmp_path / "pairs")), "model.networks": "constant"}
    jaxgan.train(
        jaxgan.load_config("pix2pix.py", TINY | settings | {"terms.dark": 1.0}), tmp_path / "run"
    )
    assert runs.logged(tmp_path / "run", "eval/content_rank") == {2: 0.5}
    assert len(runs.logged(tmp_path / "run", "loss/dark")) == 2
    assert not (tmp_path / "run/best").exists()


def test_the_laptop_recipe_trains_with_its_heads_and_content_terms(tmp_path):
    safetensors.numpy.save_file(
        timm_tensors("resnet18"), weights := tmp_path / "resnet.safetensors"
    )
    settings = TINY | two_sets(tmp_path) | {"heads.weights": str(weights), "heads.width": 4}
    jaxgan.train(jaxgan.load_config("cyclegan.py:quick", settings), tmp_path / "run")
    for key in ("heads", "generator_content", "generator_colours"):
        assert runs.logged(tmp_path / "run", f"loss/{key}")[2] > 0


def test_the_command_that_an_import_prints_fine_tunes_it(tmp_path, capsys):
    assert (
        runs.run_command("import-torch", GOLDEN / "cyclegan_G.pth", "--out", tmp_path / "model")
        == 0
    )
    words = shlex.split(capsys.readouterr().err.splitlines()[-1])[1:-1]
    settings = two_sets(tmp_path) | {
        "data.image_size": 24,
        "batch_size": 8,
        "eval.features": "none",
    }
    assert (
        runs.run_command(*words, *runs.flags(settings), "--check", f"--workdir={tmp_path / 'run'}")
        == 0
    )
    assert "Starting from the weights of" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("recipe", "settings", "words"),
    [
        ("pix2pix.py", {"cycle.weight": 1.0}, "pictures are paired"),
        ("cyclegan.py", {"reconstruction.pixels": 1.0}, "no input has a target"),
        ("cyclegan.py", {"cycle.weight": 0.0, "cycle.identity": 0.0}, "Nothing ties a result"),
        ("pix2pix.py", {"data.image_size": 200}, "multiples of 256"),
        ("cyclegan.py", {"data.target_channels": 1}, "cycle.identity=0"),
    ],
)
def test_settings_that_cannot_work_are_refused(recipe, settings, words):
    with pytest.raises(jaxgan.UserError, match=words):
        jaxgan.plan(jaxgan.load_config(recipe, settings), "v5e-1")
