"""Instance normalisation whose statistics can be those of a whole picture, for its tiles."""

import flax.linen as nn
import jax
import jax.numpy as jnp

PICTURE = "picture"  # The collection that holds a whole picture's moments.
_EPSILON = 1e-5


class InstanceNorm(nn.Module):
    """Normalises each channel of each picture, in training and afterwards alike."""

    scaled: bool = False  # Whether it has a scale and a bias.

    @nn.compact
    def __call__(self, x: jax.Array, pooled_batches: int = 0) -> jax.Array:
        """If the rows are of `pooled_batches` in turn, each pools its moments, like batch norm."""
        wide = x.astype(jnp.float32)

        def mean(values: jax.Array) -> jax.Array:
            each = values.mean(axis=(1, 2), keepdims=True)
            if not pooled_batches:
                return each
            batches = each.reshape(-1, pooled_batches, *each.shape[1:])
            return jnp.broadcast_to(batches.mean(axis=0), batches.shape).reshape(each.shape)

        if self.has_variable(PICTURE, "moments"):
            centre, variance = self.variables[PICTURE]["moments"][0]
        else:
            centre = mean(wide)
            variance = mean(jnp.square(wide - centre))
            self.sow("intermediates", "moments", (centre, variance))
        gain, bias = jax.lax.rsqrt(variance + _EPSILON), jnp.zeros(())
        if self.scaled:
            gain *= self.param("scale", _near_one, x.shape[-1:])
            bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        return ((wide - centre) * gain + bias).astype(x.dtype)


def _near_one(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return 1 + 0.02 * jax.random.normal(key, shape)
