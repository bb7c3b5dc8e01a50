"""Making fakes from pictures. The generator's player holds a network for each direction."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxgan.devices import Devices
from jaxgan.tasks import modules
from jaxgan.tasks.base import Batch, State, Weights
from jaxgan.tasks.gan.fakes import Examples, Pair

FORWARD, BACKWARD = "forward", "backward"


def of_direction(variables: Weights, direction: str) -> Weights:
    return {name: each[direction] for name, each in variables.items()}


def by_direction(variables: dict[str, Weights]) -> Weights:
    """The inverse of `of_direction`, for all the directions."""
    return {
        name: {way: each[name] for way, each in variables.items()} for name in variables[FORWARD]
    }


def as_floats(pixels: jax.Array) -> jax.Array:
    return pixels * (2 / np.iinfo(pixels.dtype).max) - 1


@dataclasses.dataclass(frozen=True)
class FromPictures:
    generator: nn.Module
    devices: Devices
    conditional: bool  # If so, the critic sees the input beside each real or fake target.
    direction: str = FORWARD

    def __call__(self, state: State, batch: Batch, key: jax.Array) -> Pair:
        sides = as_floats(batch["input"]), as_floats(batch["target"])
        inputs, real = sides if self.direction == FORWARD else sides[::-1]
        return self.from_inputs(state, inputs, real, key)

    def from_inputs(self, state: State, inputs: jax.Array, real: jax.Array, key: jax.Array) -> Pair:
        own_key, key = jax.random.split(jax.random.fold_in(key, self.direction == BACKWARD))
        images, changed, sown = self.apply(state, inputs, own_key)
        before = state["generator"].stats
        stats = {name: before[name] | {self.direction: each} for name, each in changed.items()}
        condition = inputs if self.conditional else None
        return Pair(
            Examples(real, condition), Examples(images, condition), key, (inputs,), stats, sown
        )

    def apply(self, state: State, images: jax.Array, key: jax.Array) -> modules.Pass:
        variables = of_direction(state["generator"].variables, self.direction)
        found = modules.apply_training(self.generator, variables, key, images)
        return found._replace(output=self.devices.shard_batch(found.output.astype(jnp.float32)))
