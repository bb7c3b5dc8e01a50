"""Spectral normalisation that leaves the stored kernel as it is."""

import flax.linen as nn
import jax
import jax.numpy as jnp

COLLECTION = "spectral"


def power_iteration(kernel: jax.Array, u: jax.Array) -> tuple[jax.Array, jax.Array]:
    """One round: the largest singular value's estimate, and the next `u` (the fan-in side)."""
    matrix = kernel.reshape(-1, kernel.shape[-1])
    v = _unit(jnp.dot(u, matrix, precision="highest"))
    stretched = jnp.dot(matrix, v, precision="highest")
    u = _unit(stretched)
    return jnp.sum(u * stretched), u


def normalize(layer: nn.Module, kernel: jax.Array, mode: str) -> jax.Array:
    """Divides by the norm ("exact"), by it only where it exceeds one ("bounded"), or "none"."""
    if mode == "none":
        return kernel
    rows = kernel.size // kernel.shape[-1]
    u = layer.variable(
        COLLECTION, "u", lambda: jax.random.normal(layer.make_rng("params"), (rows,))
    )
    sigma, next_u = power_iteration(kernel, u.value)
    if layer.is_mutable_collection(COLLECTION) and not layer.is_initializing():
        u.value = next_u
    return kernel / (sigma if mode == "exact" else jnp.maximum(sigma, 1))


def _unit(vector: jax.Array) -> jax.Array:
    vector = jax.lax.stop_gradient(vector)
    return vector * jax.lax.rsqrt(jnp.maximum(jnp.sum(vector * vector), 1e-12))
