"""Plans for small configs, with the real TPU compiler where it is installed."""

import importlib.util
import json
import re

import jax
import jax.numpy as jnp
import pytest

import jaxgan
from jaxgan.flops import count_flops
from jaxgan.planning import compilers, planner
from jaxgan.registry import TASKS
from jaxgan.training.cluster.chips import Slice
from jaxgan.training.program import Program
from tests import runs

needs_compiler = pytest.mark.skipif(
    not importlib.util.find_spec("libtpu"), reason="needs the TPU compiler: the `tpu` extra"
)
LSTM = {"model.units": 128, "model.layers": 1, "data.window": 8}
GAN = {"model.width": 4, "model.attention": False, "reuse_fakes": True}
GAN |= {"penalty.r1": 0.0, "penalty.r2": 0.0}
GAN |= {"model.spectral_norm": "none", "model.critic_spectral_norm": "none"}


def plan(capsys, config, tpu, overrides, *flags, status=0):
    command = ["plan", f"--config={config}", f"--tpu={tpu}", *flags, *runs.flags(overrides)]
    assert runs.run_command(*command) == status
    return capsys.readouterr().out


def state_bytes(name, overrides):
    config = jaxgan.load_config(name, overrides)
    task = TASKS[config.task]
    shapes = task(config, task.assumed_facts(config), runs.first_devices(1)).state_shapes
    return sum(array.size * array.dtype.itemsize for array in jax.tree.leaves(shapes))


@pytest.fixture
def cpus_for_chips(monkeypatch):
    """The CPU's compiler stands in for the TPU's, on a slice of eight devices."""
    monkeypatch.setattr(compilers, "is_installed", lambda _: True)
    monkeypatch.setattr(compilers, "absent_devices", lambda _: runs.first_devices(8))


def test_the_planned_programs_are_the_trained_ones(cpus_for_chips, tmp_path, monkeypatch):
    seen, compile_program = [], Program.compile

    def recording(program, **options):
        seen.append([each.lower().as_text() for each in program.traced.values()])
        return compile_program(program, **options)

    known = {"data.num_classes": 10, "data.channels": 1, "steps": 1}
    config = runs.tiny_gan(GAN | known)
    monkeypatch.setattr(Program, "compile", recording)
    plan = planner.make_plan(config, Slice.named("v5e-8"))
    least = state_bytes("sagan.py:quick", runs.TINY_GAN | GAN | known)
    assert least < plan.hbm_bytes_per_device < 2 * least + 2**22
    planned = seen.pop()
    jaxgan.train(config, tmp_path)
    assert seen[-1] == planned and "convolution" in planned[0]


def test_a_plan_says_what_each_host_must_supply(cpus_for_chips, capsys, tmp_path):
    overrides = runs.TINY_GAN | GAN | {"data.channels": 1, "batch_size": 16}
    found = json.loads(plan(capsys, "sagan.py:quick", "v5e-16", overrides, "--json"))
    rate = found["examples_per_second_per_host"]
    assert rate == pytest.approx(16 / found["estimated_min_seconds_per_step"] / 4)
    assert found["input_bytes_per_second_per_host"] == pytest.approx(rate * (32 * 32 + 4))
    text = plan(capsys, "sagan.py:quick", "v5e-16", overrides, f"--hlo={tmp_path}")
    assert f"up to {rate:,.0f} examples" in text and "--speed --image_size 32" in text
    assert len(list(tmp_path.glob("*.txt"))) == 1


def test_with_no_compiler_a_plan_still_gives_parameters_hours_and_cost(capsys, monkeypatch):
    monkeypatch.setattr(compilers, "is_installed", lambda _: False)
    found, unscored = (
        json.loads(plan(capsys, "sagan.py", "v5e-32", each, "--json", "--price_per_hour=40"))
        for each in ({}, {"eval.features": "none"})
    )
    assert found["parameters"] == {"critic": 39_463_618, "generator": 42_078_852}
    assert found["fits"] is None and "pip install '.[tpu]'" in found["advice"]
    hours = 999_999 * found["flops_per_step"] / (32 * 197e12) / 3600
    assert unscored["estimated_min_hours"] == pytest.approx(hours)
    # Each of 1,000 evaluations draws 50,000 samples, and Inception takes 11.4 GFLOP for each.
    scoring = (found["estimated_min_hours"] - hours) * 3600 * 32 * 197e12 / (1000 * 50_000)
    assert 11.4e9 + 5e9 < scoring < 11.4e9 + 20e9
    assert found["estimated_min_cost"] == pytest.approx(40 * found["estimated_min_hours"])
    assert "not known" in plan(capsys, "char_lstm.py", "v5e-4", LSTM, "--must_fit", status=1)


@pytest.mark.parametrize(
    ("batch", "words"),
    [(48, "does not divide by 32"), (64, "groups of 4, but each of 32 devices has 2"), (128, "")],
)
def test_a_check_for_a_slice_catches_a_batch_that_does_not_suit_it(batch, words, tmp_path, capsys):
    settings = {
        "data.source": "builtin:fashion_mnist",
        "batch_size": batch,
        "eval.features": "none",
    }
    flags = ["--config=stylegan2.py:quick", f"--workdir={tmp_path}", *runs.flags(settings)]
    assert runs.run_command("train", "--check", "--slice=v5e-32", *flags) == (2 if words else 0)
    assert words in capsys.readouterr().err


def test_a_size_past_the_limits_is_refused_before_the_compiler_is_sought(capsys):
    flags = ["--config=char_lstm.py", "--tpu=v5e-8", "--config.model.units=30000"]
    assert runs.run_command("plan", *flags) == 2
    assert "config.model.units" in capsys.readouterr().err


@needs_compiler
@pytest.mark.parametrize(
    ("config", "tpu", "devices", "overrides"),
    [
        ("sagan.py:quick", "v5e-16", 16, GAN),
        ("char_lstm.py", "v4-32", 16, LSTM),
        ("classifier.py:quick", "v3-32", 32, {"data.image_size": 32, "model.freeze": "stage3"}),
    ],
)
def test_each_task_compiles_for_several_hosts_with_no_data(
    config, tpu, devices, overrides, capsys, tmp_path
):
    overrides = overrides | {"data.source": "gs://absent/data", "batch_size": 128}
    found = json.loads(plan(capsys, config, tpu, overrides, "--json", f"--hlo={tmp_path}"))
    assert found["fits"] and (found["devices"], found["hosts"]) == (devices, 4)
    least = state_bytes(config, overrides)
    assert least < found["hbm_bytes_per_device"] < 2 * least + 2**28
    assert found["flops_per_step"] > 1e8 and found["estimated_cycles_per_step"] > 0
    assert found["collectives"]["all-reduce"]["bytes"] > 0
    assert "all-gather" not in found["collectives"]
    (program,) = tmp_path.iterdir()
    assert re.search(r"bf16\[.* convolution\(", program.read_text())


@needs_compiler
def test_a_job_that_does_not_fit_says_what_to_change(capsys):
    overrides = LSTM | {"batch_size": 2**19, "data.window": 100}
    text = plan(capsys, "char_lstm.py", "v5e-4", overrides, status=1)
    assert re.search(r"NO\. Try --config.batch_size=\d+, --tpu=v5e-\d+", text)
    assert re.search(r"has 16.00 GiB and needs \d+\.\d+ GiB", text) and "(estimate)" in text


@pytest.mark.parametrize(
    ("name", "shape", "hosts"),
    [
        ("v2-128", (8, 8), 16),
        ("v3-8", (2, 2), 1),
        ("v4-8", (2, 2, 1), 1),
        ("v4-32", (2, 2, 4), 4),
        ("v5litepod-32", (4, 8), 8),
        ("v5p-128", (4, 4, 4), 16),
        ("v6e-8", (2, 4), 1),
    ],
)
def test_slice_names(name, shape, hosts):
    assert (Slice.named(name).shape, Slice.named(name).hosts) == (shape, hosts)


@pytest.mark.parametrize(
    ("name", "words"), [("v9-8", "generations are v2"), ("v5e-24", "v5e-16, v5e-32")]
)
def test_unknown_slices(name, words):
    with pytest.raises(jaxgan.UserError, match=words):
        Slice.named(name)


def test_flops_agree_with_xla_and_count_every_turn_of_a_loop():
    x, kernel = jnp.zeros((2, 16, 9, 9)), jnp.zeros((32, 16, 3, 3))

    def layer(x):
        return jax.lax.conv(x, kernel, (2, 2), "VALID").reshape(-1, 16) @ jnp.zeros((16, 8))

    traced = jax.jit(layer).trace(x)
    assert count_flops(traced.jaxpr.jaxpr) == traced.lower().cost_analysis()["flops"]
    looped = jax.make_jaxpr(lambda xs: jax.lax.map(layer, xs))(jnp.stack([x] * 5))
    assert count_flops(looped.jaxpr) == 5 * count_flops(traced.jaxpr.jaxpr)
