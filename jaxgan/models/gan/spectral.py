"""Spectral normalisation that leaves the stored kernel as it is."""

from collections.abc import Mapping, Sequence

import flax.linen as nn
import flax.traverse_util
import jax
import jax.numpy as jnp

COLLECTION = "spectral"
Estimate = tuple[jax.Array, jax.Array]  # The largest singular value, and the next `u`.
Estimates = Mapping[tuple[str, ...], Estimate]  # By the layer's path.


def power_iterations(kernels: Sequence[jax.Array], us: Sequence[jax.Array]) -> list[Estimate]:
    """One round for each kernel, from its `u` on the fan-in side.

    The vectors are stacked, so that all the kernels share the small reductions.
    """

    def stretch(kernel: jax.Array, u: jax.Array) -> jax.Array:
        # The vectors change their shape, since a kernel may be sharded.
        v = jnp.tensordot(
            u.reshape(kernel.shape[:-1]), kernel, kernel.ndim - 1, precision="highest"
        )
        return jnp.dot(kernel, jax.lax.stop_gradient(v), precision="highest").ravel()

    def stacked(vectors: Sequence[jax.Array]) -> jax.Array:
        longest = max(map(len, vectors))
        return jnp.stack([jnp.pad(each, (0, longest - len(each))) for each in vectors])

    stretched = stacked(list(map(stretch, kernels, us)))
    # The product of u with its own image is the squared length of v.
    stretched *= _inverse_root(stacked(us) * stretched)
    next_us = jax.lax.stop_gradient(stretched) * _inverse_root(stretched * stretched)
    sigmas = jnp.sum(next_us * stretched, axis=1)
    return [(sigma, row[: len(u)]) for sigma, row, u in zip(sigmas, next_us, us, strict=True)]


def estimate_all(network: nn.Module) -> Estimates:
    """For every normalised layer of `network` at once. It has none yet while it is initialised.

    Outside training each layer makes its own, which LiteRT's converter can fold into the kernel.
    """
    variables = flax.traverse_util.flatten_dict(network.variables)
    paths = [key[1:-1] for key in variables if key[0] == COLLECTION]
    if not paths or not network.is_mutable_collection(COLLECTION):
        return {}
    kernels = [variables["params", *path, "kernel"] for path in paths]
    found = power_iterations(kernels, [variables[COLLECTION, *path, "u"] for path in paths])
    return {network.path + path: each for path, each in zip(paths, found, strict=True)}


def normalize(layer: nn.Module, kernel: jax.Array, mode: str, estimates: Estimates) -> jax.Array:
    """Divides by the norm ("exact"), by it only where it exceeds one ("bounded"), or "none"."""
    if mode == "none":
        return kernel
    rows = kernel.size // kernel.shape[-1]
    u = layer.variable(
        COLLECTION, "u", lambda: jax.random.normal(layer.make_rng("params"), (rows,))
    )
    sigma, next_u = estimates.get(layer.path) or power_iterations([kernel], [u.value])[0]
    if layer.is_mutable_collection(COLLECTION) and not layer.is_initializing():
        u.value = next_u
    return kernel / (sigma if mode == "exact" else jnp.maximum(sigma, 1))


def _inverse_root(terms: jax.Array) -> jax.Array:
    """Of each row's sum, with no gradient."""
    sums = jax.lax.stop_gradient(terms).sum(axis=1, keepdims=True)
    return jax.lax.rsqrt(jnp.maximum(sums, 1e-12))
