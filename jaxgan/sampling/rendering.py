"""The compiled programs that turn latents into images."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import flax.errors
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxgan.devices import Devices, Tree
from jaxgan.errors import UserError
from jaxgan.models.gan.styles import Styles

Program = Callable[..., jax.Array]  # From the weights and some arrays to a row for each of theirs.
_jit_method = functools.partial(jax.jit, static_argnums=0)
_PIXELS_PER_DEVICE = 100 * 32 * 32


@dataclasses.dataclass(frozen=True, eq=False)
class Renderer:
    """A generator outside training. Its programs take the weights, so they are compiled once."""

    generator: nn.Module
    devices: Devices
    z_dim: int
    image_shape: tuple[int, int, int]
    classes: int
    streams: Callable[[jax.Array], Tree]  # The generator's random streams, from one key.
    shapes_with_another_class: Callable[[], Tree]  # Of the generator's parameters.

    @property
    def has_styles(self) -> bool:
        return isinstance(self.generator, Styles)

    @property
    def rows(self) -> int:
        """Of each batch."""
        per_device = np.clip(_PIXELS_PER_DEVICE // math.prod(self.image_shape[:2]), 4, 32)
        return int(per_device) * self.devices.count

    def image_program(self, psi: float = 1.0, from_styles: bool = False) -> Program:
        """From noise or styles, and labels, to float images."""
        if psi == 1 and not from_styles:
            return self.generate
        if not self.has_styles:
            raise UserError("--psi needs StyleGAN2's styles. For this model, use --truncation.")
        if not math.isfinite(psi):
            raise UserError(f"--psi is {psi}, but must be a number such as 0.7.")
        return functools.partial(self._truncate_and_synthesize, float(psi))

    def apply(self, weights: Tree, z: jax.Array, labels: jax.Array, rngs: Any = None) -> jax.Array:
        """An image depends on its own z and label alone."""
        try:
            return self._apply(weights, z, labels, False, rngs=rngs)
        except flax.errors.InvalidRngError:
            # It draws noise even now. Every row gets the same draw, as StyleGAN's samples do.
            def one(z: jax.Array, label: jax.Array) -> jax.Array:
                rngs = self.streams(jax.random.key(0))
                return self._apply(weights, z[None], label[None], False, rngs=rngs)[0]

            return jax.vmap(one)(z, labels)

    @functools.cached_property
    def generate(self) -> Program:
        return jax.jit(self.apply, out_shardings=self.devices.batch_sharding)

    @_jit_method
    def to_styles(self, weights: Tree, z: jax.Array, labels: jax.Array) -> jax.Array:
        return self._apply(weights, z, labels, method="styles")

    def synthesize(self, weights: Tree, styles: jax.Array) -> jax.Array:
        return self._apply(weights, styles, method="synthesize")

    @_jit_method
    def between_classes(self, weights: Tree, *rows: jax.Array) -> jax.Array:
        """Images from z, two labels and the share of the second.

        Labels are whole numbers, so it blends each parameter that has a row for each class.
        """
        shapes = self.shapes_with_another_class()

        def one(z: jax.Array, first: jax.Array, second: jax.Array, share: jax.Array) -> jax.Array:
            label = jnp.where(share < 0.5, first, second)

            def blend(parameter: jax.Array, larger: jax.ShapeDtypeStruct) -> jax.Array:
                sides = list(zip(parameter.shape, larger.shape, strict=True))
                if (by_class := (self.classes, self.classes + 1)) not in sides:
                    return parameter
                table = jnp.moveaxis(parameter, axis := sides.index(by_class), 0)
                row = table[first] + share * (table[second] - table[first])
                return jnp.moveaxis(table.at[label].set(row), 0, axis)

            params = jax.tree.map(blend, weights["params"], shapes)
            return self.apply(weights | {"params": params}, z[None], label[None])[0]

        return self.devices.shard_batch(jax.vmap(one)(*rows))

    @_jit_method
    def _truncate_and_synthesize(
        self, psi: jax.Array, weights: Tree, values: jax.Array, labels: jax.Array
    ) -> jax.Array:
        styles = values if values.ndim == 3 else self.to_styles(weights, values, labels)
        truncated = self._apply(weights, styles, psi, method="truncate")
        return self.devices.shard_batch(self.synthesize(weights, truncated))

    def _apply(self, weights: Tree, *inputs: Any, **options: Any) -> jax.Array:
        output: Tree = self.generator.apply(weights, *inputs, **options)
        return output.astype(jnp.float32)
