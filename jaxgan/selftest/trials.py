"""The trainer's own updates, run on random weights and images."""

import concurrent.futures
import dataclasses
import functools
import math
import os
from collections.abc import Iterable

import jax
import numpy as np
import optax
from ml_collections import ConfigDict

from jaxgan.devices import Devices, Tree
from jaxgan.selftest.checks import compiler_options, matmul_precision
from jaxgan.settings import gan, r3gan, stylegan2
from jaxgan.tasks.base import Batch, Metrics, State
from jaxgan.tasks.gan.task import GanTask
from jaxgan.training.program import Program, must_compile_in_order
from jaxgan.training.workdir import arrays

RECIPES = {"StyleGAN2": stylegan2.defaults, "R3GAN": r3gan.defaults}  # Checked beside SAGAN.


@dataclasses.dataclass(frozen=True)
class Size:
    image_size: int
    width: int
    classes: int
    batch_size: int
    quick: bool  # To compile less: one joint update, one attention layer, no spectral norm.

    @classmethod
    def small(cls, devices: Devices) -> "Size":
        """A model whose whole batch fits on one device."""
        return cls(32, 16, 10, devices.round_up(16), quick=True)

    @classmethod
    def tiny(cls, devices: Devices) -> "Size":
        """Two stages, which is enough to have every kind of layer."""
        return cls(8, 2, 10, 8 * devices.count, quick=True)

    @classmethod
    def real(cls, devices: Devices) -> "Size":
        """configs/sagan.py, with as many images on each device as it has on a v5e-32."""
        return cls(128, 64, 1000, 32 * devices.count, quick=False)


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """A GAN's step at one size, in one form and dtype, on some devices."""

    size: Size
    devices: Devices
    form: str
    dtype: str
    timed: bool = False  # If so, it is optimised as for training.
    recipe: str = "SAGAN"  # Or a name in RECIPES.

    @functools.cached_property
    def program(self) -> Program:
        size = self.size
        config = _sagan(size) if self.recipe == "SAGAN" else _shallow(RECIPES[self.recipe]())
        config.data.image_size, config.data.num_classes = size.image_size, size.classes
        config.model.width, config.batch_size = size.width, size.batch_size
        config.folding, config.precision = self.form, self.dtype
        # Adam's first step would amplify rounding errors.
        config.optimizer.generator_lr = config.optimizer.critic_lr = 1e-7
        config.penalty.path_every = config.penalty.every = 1  # So there is one kind of step.
        return Program(GanTask(config, GanTask.assumed_facts(config), self.devices))

    def initial_state(self) -> State:
        shapes, rng = arrays.flatten(self.program.task.state_shapes), np.random.default_rng(0)
        scaled = self.recipe != "StyleGAN2"  # It scales its kernels itself.
        values = {name: _random_value(name, shapes[name], rng, scaled) for name in shapes}
        return self.program.place(values)

    @functools.cached_property
    def _batch(self) -> Batch:
        rng, limits = np.random.default_rng(0), {"image": 256, "label": self.size.classes}
        shapes = self.program.task.batch_shapes().items()
        return self.devices.scatter(
            {name: rng.integers(limits[name], size=x.shape, dtype=x.dtype) for name, x in shapes}
        )

    def step(self, state: State) -> tuple[State, Metrics]:
        """Runs one training step. Raises the compiler's error, if there was one."""
        return self.program.step(state, [self._batch] * self.program.batches_per_step, 1)

    @functools.cached_property
    def results(self) -> dict[str, Tree]:
        """The first step's losses and gradients. With beta1=0, Adam's `mu` is the last gradient."""
        state, metrics = self.step(self.initial_state())
        results = {name: value for name, value in metrics.items() if name.startswith("penalty/")}
        for name in ("critic", "generator"):
            results[f"the {name}'s loss"] = metrics[f"loss/{name}"]
            results[f"the {name}'s gradient norm"] = metrics[f"gradient_norm/{name}"]
            results[f"the {name}'s gradient"] = optax.tree.get(state[name].optimizer_state, "mu")
        return self.devices.fetch(results)


def start_compiling(trials: Iterable[Trial]) -> None:
    """Compiles the trials in parallel, in the background, where that is safe."""
    in_order = must_compile_in_order()
    pool = concurrent.futures.ThreadPoolExecutor(1 if in_order else os.cpu_count())
    for trial in trials:
        with matmul_precision(None if trial.timed else trial.dtype):
            trial.program.start_compiling(pool, compiler_options(optimise=trial.timed))
    pool.shutdown(wait=in_order)


def _sagan(size: Size) -> ConfigDict:
    config = gan.defaults()
    config.loss = "non_saturating"  # The hinge's corner would amplify rounding errors.
    if size.quick:
        config.reuse_fakes = True
        config.model.spectral_norm = config.model.critic_spectral_norm = "none"
        config.model.attention_size = 4  # Only the critic has a map of that size.
    return config


def _shallow(config: ConfigDict) -> ConfigDict:
    """A recipe with fewer layers to compile, and its augmentation at work from the first step."""
    if config.model.blocks == "stylegan2":
        config.model.options = {"w_dim": 16, "mapping_gain": 1.0, "critic_mapping_layers": 0}
    else:
        config.model.options = {"blocks": 1}
    config.model.z_dim, config.burn_in.images, config.augment.strength = 16, 0, 1.0
    config.update(reuse_fakes=True, generator_first=False, fresh_batch=False)
    return config


def _random_value(
    name: str, shape: jax.ShapeDtypeStruct, rng: np.random.Generator, scaled: bool
) -> np.ndarray:
    """The real initialiser would hide errors: its attention gate is zero, and classes are equal."""
    if ".optimizer_state." in name:
        return np.zeros(shape.shape, shape.dtype)
    noise = rng.standard_normal(shape.shape, np.float32)
    if name.endswith((".kernel", ".const", ".basis")):
        return noise / math.sqrt(2 * math.prod(shape.shape[:-1])) if scaled else noise
    ones = ".gamma", ".variance", ".gate", ".affine.bias", ".strength"
    centre = 1 if name.endswith(ones) else 0
    return np.asarray(centre + noise / 10, shape.dtype)
