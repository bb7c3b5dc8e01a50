"""Runs whose weights are random, and of a size that keeps every layer's output informative."""

import numpy as np
from etils import epath

from jaxgan.registry import TASKS
from jaxgan.training.workdir import arrays
from jaxgan.training.workdir.checkpoints import Checkpoints
from jaxgan.training.workdir.manifest import Manifest
from tests import runs


def write_seeded_run(folder, config, **facts):
    manifest = Manifest(config, TASKS[config.task].assumed_facts(config) | facts)
    task = manifest.task(runs.first_devices(1))
    player = task.state_shapes[task.inference_player].replace(optimizer_state=())
    shapes = arrays.flatten({task.inference_player: player})
    rng = np.random.default_rng(0)
    with Checkpoints(epath.Path(folder), keep=1) as checkpoints:
        checkpoints.save(7, {name: _seeded(rng, name, shape) for name, shape in shapes.items()})
    manifest.write(epath.Path(folder))
    return folder


def _seeded(rng, name, shape):
    if "variance" in name or name.endswith(("var", "scale", "gamma", "gate")):
        return np.asarray(rng.uniform(0.5, 1.5, shape.shape), shape.dtype)
    spread = np.prod(shape.shape[:-1]) ** -0.5 if shape.ndim > 1 else 0.1
    if shape.ndim > 1 and ("mapping" in name or "synthesis" in name):
        spread = 100 if "fc" in name else 1  # StyleGAN2 scales its weights down as it runs.
    return np.asarray(rng.normal(0, spread, shape.shape), shape.dtype)
