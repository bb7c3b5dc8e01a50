"""What a generator offers if it draws from styles, as StyleGAN2's does."""

from typing import Protocol, runtime_checkable

import jax


@runtime_checkable
class Styles(Protocol):
    """A generator with these methods gets --psi, --mix, projection in w and the path penalty."""

    def styles(self, z: jax.Array, labels: jax.Array, train: bool = False) -> jax.Array:
        """[N, slots, w_dim]. Early slots steer coarse layers, and late ones fine layers."""

    def synthesize(self, styles: jax.Array) -> jax.Array:
        """The images. `synthesize(styles(z, labels, train))` equals a call of the generator."""

    def truncate(self, styles: jax.Array, psi: float) -> jax.Array:
        """The styles at `psi` times their distance from the average style."""
