"""The one-axis data mesh, and moving rows between the hosts and its devices."""

import contextlib
import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

Tree = Any

_LEAST_SHARDED_SIZE = 2**12


@dataclasses.dataclass(frozen=True)
class Devices:
    """The devices that a job runs on, or is only compiled for."""

    mesh: Mesh

    @classmethod
    def of(cls, devices: Sequence[Any] | None = None) -> "Devices":
        """A mesh over `devices`, by default those of every host."""
        ordered = _in_mesh_order(devices or jax.devices())
        return cls(Mesh(np.array(ordered), ("data",), axis_types=(AxisType.Auto,)))

    @property
    def count(self) -> int:
        return self.mesh.size

    @property
    def platform(self) -> str:
        return self.mesh.devices[0].platform

    @property
    def kind(self) -> str:
        return self.mesh.devices[0].device_kind

    @property
    def replicated(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())

    @property
    def batch_sharding(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec("data"))

    def compute_dtype(self, precision: str) -> jnp.dtype:
        if precision == "auto":
            precision = "bfloat16" if self._has_bfloat16 else "float32"
        return jnp.dtype(precision)

    @property
    def _has_bfloat16(self) -> bool:
        """A CPU, or an NVIDIA GPU older than the A100, would round to it and gain no speed."""
        capability = str(getattr(self.mesh.devices[0], "compute_capability", ""))
        return self.platform != "cpu" and not re.match(r"[1-7]\.", capability)

    def ambient(self) -> contextlib.AbstractContextManager:
        """While it is entered, a layer that is being traced can ask JAX for the mesh."""
        return jax.sharding.use_abstract_mesh(self.mesh.abstract_mesh)

    def round_up(self, rows: int) -> int:
        """The smallest batch size of at least `rows` that the devices share equally."""
        return -(-rows // self.count) * self.count

    def shard_batch(self, tree: Tree) -> Tree:
        """Under `jit`, gives each device its rows. Otherwise each would compute them all."""
        return jax.lax.with_sharding_constraint(tree, self.batch_sharding)

    split = shard_batch

    def shares_of(self, array: Any, least: int = _LEAST_SHARDED_SIZE) -> NamedSharding:
        """An equal share for each device, unless the array is too small to be worth gathering."""
        axes = [axis for axis, side in enumerate(array.shape) if side % self.count == 0]
        if not axes or array.size < least:
            return self.replicated
        return NamedSharding(self.mesh, PartitionSpec(*[None] * axes[0], "data"))

    def constrain_replicated(self, tree: Tree) -> Tree:
        """Under `jit`, gives every device all of each array."""
        return jax.lax.with_sharding_constraint(tree, self.replicated)

    def constrain_gradients(self, gradients: Tree, sharded: bool) -> Tree:
        """Under `jit`, lays gradients out like their parameters, which may be `sharded`.

        That keeps a sharded optimiser's sharding out of the passes that made them.
        """
        like = jax.tree.map(self.shares_of, gradients) if sharded else self.replicated
        return jax.lax.with_sharding_constraint(gradients, like)

    def gather_by_sum(self, values: jax.Array) -> jax.Array:
        """Under `jit`, gives every device all of a vector that has a value for each row.

        It is a sum over devices, so it joins the gradients' all-reduce and adds no collective.
        """
        diagonal = self.shard_batch(jnp.eye(len(values), dtype=bool))
        return self.constrain_replicated(jnp.where(diagonal, values[:, None], 0).sum(axis=0))

    def put(self, host_rows: Tree) -> Tree:
        """Joins every host's share of a batch into global arrays."""
        return jax.make_array_from_process_local_data(self.batch_sharding, host_rows)

    def scatter(self, all_rows: Tree) -> Tree:
        """Spreads over the devices a batch of which every host has the whole."""
        return jax.tree.map(lambda x: _place(x, self.batch_sharding), all_rows)

    def replicate(self, tree: Tree) -> Tree:
        """Copies to every device arrays of which every host has the whole."""
        return jax.tree.map(lambda x: _place(x, self.replicated), tree)

    def place(self, tree: Tree, shardings: Tree) -> Tree:
        return jax.tree.map(_place, tree, shardings)

    def fetch(self, tree: Tree) -> Tree:
        """Whole NumPy copies of global arrays. Every host must call it."""
        return jax.tree.map(_fetch, tree)


def host_rank() -> int:
    """This host's place in the mesh: it holds that consecutive share of each batch."""
    hosts = dict.fromkeys(device.process_index for device in _in_mesh_order(jax.devices()))
    return list(hosts).index(jax.process_index())


def _in_mesh_order(devices: Sequence[Any]) -> list[Any]:
    """Groups devices by slice and then by host, so that neighbouring rows share a fast link."""
    return sorted(devices, key=lambda each: (getattr(each, "slice_index", 0), each.process_index))


def _place(array: Any, sharding: NamedSharding) -> jax.Array:
    if isinstance(array, jax.Array) and array.sharding == sharding:
        return array
    array = np.asarray(array)
    return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)


def _fetch(array: jax.Array) -> np.ndarray:
    if array.is_fully_addressable or array.is_fully_replicated:
        return np.asarray(array)
    return multihost_utils.process_allgather(array, tiled=True)
