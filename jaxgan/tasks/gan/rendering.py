"""The compiled programs that turn latents into images, and running them batch by batch."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from jaxgan.devices import Tree
from jaxgan.errors import UserError
from jaxgan.tasks.base import Weights

if TYPE_CHECKING:
    from jaxgan.tasks.gan.model import GanModel
    from jaxgan.tasks.gan.task import GanTask

Program = Callable[..., jax.Array]  # From the weights and some arrays to a row for each of theirs.
_jit_for_task = functools.partial(jax.jit, static_argnums=0)


def batches(
    model: "GanModel", program: Program, count: int, inputs: Callable[[np.ndarray], Tree]
) -> Iterator[np.ndarray]:
    """The program's output for `count` rows, whose arrays `inputs` gives from their indices.

    It fetches each batch one call late, so that the devices work while the host does.
    """
    devices, rows = model.task.devices, model.task.sampling_rows

    def start(first: int) -> tuple[jax.Array, int]:
        kept = np.arange(first, min(first + rows, count))
        # Always the same shape: it compiles once, and an image never depends on the count.
        padded = np.arange(rows).clip(max=len(kept) - 1)
        arrays = [array[padded] for array in inputs(kept)]
        return program(model.weights, *devices.scatter(arrays)), len(kept)

    started = itertools.chain(map(start, range(0, count, rows)), [(None, 0)])
    for (images, kept), _next in itertools.pairwise(started):
        yield devices.fetch(images)[:kept]


def image_program(model: "GanModel", psi: float = 1.0, from_styles: bool = False) -> Program:
    """From noise or styles, and labels, to float images."""
    if psi == 1 and not from_styles:
        return model.task.generate
    if not model.has_styles:
        raise UserError("--psi needs StyleGAN2's styles. For this model, use --truncation.")
    if not math.isfinite(psi):
        raise UserError(f"--psi is {psi}, but must be a number such as 0.7.")
    return functools.partial(_truncate_and_synthesize, model.task, float(psi))


@_jit_for_task
def to_styles(task: "GanTask", weights: Weights, z: jax.Array, labels: jax.Array) -> jax.Array:
    styles: Tree = task.generator.apply(weights, z, labels, method="styles")
    return styles.astype(jnp.float32)


def synthesize(task: "GanTask", weights: Weights, styles: jax.Array) -> jax.Array:
    images: Tree = task.generator.apply(weights, styles, method="synthesize")
    return images.astype(jnp.float32)


@_jit_for_task
def _truncate_and_synthesize(
    task: "GanTask", psi: jax.Array, weights: Weights, values: jax.Array, labels: jax.Array
) -> jax.Array:
    styles = values if values.ndim == 3 else to_styles(task, weights, values, labels)
    truncated: Tree = task.generator.apply(weights, styles, psi, None, method="truncate")
    return task.devices.shard_batch(synthesize(task, weights, truncated))


@_jit_for_task
def between_classes(task: "GanTask", weights: Weights, *rows: jax.Array) -> jax.Array:
    """Images from z, two labels, and the share of the second, although labels are whole numbers.

    It blends the two classes' rows in each parameter that has a row for each class.
    """
    names = {"class_names": list(map(str, range(task.classes + 1)))}
    grown = type(task)(task.config, task.facts | names, task.devices)
    shapes = grown.state_shapes[task.inference_player].params

    def one(z: jax.Array, first: jax.Array, second: jax.Array, share: jax.Array) -> jax.Array:
        label = jnp.where(share < 0.5, first, second)

        def blend(parameter: jax.Array, larger: jax.ShapeDtypeStruct) -> jax.Array:
            sides = list(zip(parameter.shape, larger.shape, strict=True))
            if (task.classes, task.classes + 1) not in sides:
                return parameter
            axis = sides.index((task.classes, task.classes + 1))
            table = jnp.moveaxis(parameter, axis, 0)
            row = table[first] + share * (table[second] - table[first])
            return jnp.moveaxis(table.at[label].set(row), 0, axis)

        params = jax.tree.map(blend, weights["params"], shapes)
        return task.apply_generator(weights | {"params": params}, z[None], label[None])[0]

    return task.devices.shard_batch(jax.vmap(one)(*rows))
