"""Small aids for tests that run the real loop."""

import json
import pathlib

import jax
import numpy as np
from etils import epath

import jaxgan
from jaxgan.cli import commands
from jaxgan.devices import Devices
from jaxgan.training.dispatch import calls_of
from jaxgan.training.workdir import arrays
from jaxgan.training.workdir.checkpoints import Checkpoints
from jaxgan.training.workdir.manifest import Manifest

ROOT = pathlib.Path(__file__).parents[1]
# A process with a limit on its files' sizes would leave these caches cut short for all others.
NO_CACHES = {"PYTHONDONTWRITEBYTECODE": "1", "JAX_ENABLE_COMPILATION_CACHE": "false"}

TINY_GAN = {
    "optimizer.schedule": "constant",  # So that a finished run extends as if it had never ended.
    "optimizer.generator_lr": 1e-3,
    "optimizer.critic_lr": 1e-3,
    "penalty.every": 8,
    "penalty.separate": False,
    "steps": 4,
    "batch_size": 8,
    "model.width": 4,
    "model.z_dim": 8,
    "log_every": 1,
    "checkpoint_every": 2,
    "eval_every": 2,
    "sample_every": 2,
    "average.standing_batches": 2,
    "eval.features": "none",
    "eval.samples": 32,
    "eval.real_samples": 32,
    "eval.batch_size": 16,
    "folding": "literal",
    "reuse_fakes": False,
    "loss": "hinge",
    "model.batch_deviation": False,
    "penalty.r1": 0.0,
    "penalty.r2": 0.0,
    "model.spectral_norm": "bounded",
    "model.critic_spectral_norm": "bounded",
}
# With these there is a fifth as much to compile, for tests in which the networks play no part.
LEAN = {"model.spectral_norm": "none", "model.critic_spectral_norm": "none", "reuse_fakes": True}
LEAN |= {"model.attention": False, "model.blocks": "plain", "average.standing_batches": 0}
TINY_LSTM = {
    "steps": 12,
    "batch_size": 8,
    "data.window": 8,
    "model.units": 16,
    "model.layers": 1,
    "model.dropout": 0.1,
    "log_every": 2,
    "checkpoint_every": 4,
    "eval_every": 4,
    "sample_every": 1000,
    "eval.batch_size": 8,
    "eval.span": 16,
    "eval.context": 4,
    "eval.sample_length": 8,
}


def write_text(path, seed=0):
    words = np.random.default_rng(seed).choice(["the", "quick", "brown", "fox\n"], 500)
    path.write_text(" ".join(words))
    return path


def tiny_lstm(source, overrides=None):
    overrides = TINY_LSTM | {"data.source": str(source)} | (overrides or {})
    return jaxgan.load_config("char_lstm.py", overrides)


def tiny_gan(overrides=None, name="sagan.py:quick"):
    return jaxgan.load_config(name, TINY_GAN | (overrides or {}))


def flags(overrides):
    return [f"--config.{key}={value}" for key, value in overrides.items()]


def first_devices(count):
    return Devices.of(jax.devices()[:count])


def run_update(program, position, state, batch, step=1):
    """One update of a program that runs each by itself, as a CPU's does."""
    (call,) = (c for c in calls_of(program.schedule, step, False) if c.positions == (position,))
    counters = np.uint32([program.task.config.seed, 0, step]), np.uint32([position])
    return program.compile()[call.dispatch](state, (batch,), *counters, program.rates)


def run_command(*argv):
    """Runs `jaxgan ARGV` in this process, and returns its exit status."""
    try:
        commands.main([str(argument) for argument in argv])
    except SystemExit as ending:
        return ending.code
    return 0


def logged(workdir, key=None):
    """The rows of metrics.jsonl; or, for one key, its value by step."""
    lines = (pathlib.Path(workdir) / "metrics.jsonl").read_text().splitlines()
    rows = [json.loads(line) for line in lines]
    pairs = [(row["step"], name) for row in rows for name in row if name != "step"]
    assert len(pairs) == len(set(pairs)), "a key is logged twice for one step"
    return {row["step"]: row[key] for row in rows if key in row} if key else rows


def saved_state(workdir, step=None):
    """Every array of a checkpoint, by name."""

    workdir = epath.Path(workdir)
    shapes = arrays.flatten(Manifest.read(workdir).task(first_devices(1)).state_shapes)
    with Checkpoints(workdir) as checkpoints:
        return checkpoints.restore(step or checkpoints.steps()[-1], shapes)


def assert_identical(state, other):
    assert state.keys() == other.keys()
    assert [name for name in state if not np.array_equal(state[name], other[name])] == []
