"""Trees of arrays as flat tables, in the form that checkpoints and exports store."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxgan.devices import Tree

Table = dict[str, Any]


def flatten(tree: Tree) -> Table:
    """Each array under its dotted path, such as generator.params.dense.kernel."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def unflatten(shapes: Tree, arrays: Mapping[str, Any]) -> Tree:
    """The inverse of `flatten`, for a tree of the given structure."""
    return jax.tree.unflatten(jax.tree.structure(shapes), [arrays[n] for n in flatten(shapes)])


def shape_mismatch(wanted: Mapping[str, Any], found: Mapping[str, Any]) -> str:
    """Names the first wanted array that is missing or has another shape, if there is one."""
    for name, array in wanted.items():
        if name not in found:
            return f"{name} is missing"
        if found[name].shape != array.shape:
            return f"{name} has shape {found[name].shape}, not {array.shape}"
    return ""


def local_checksums(table: Table) -> dict[str, tuple[bool, int]]:
    """Whether this host's share of each array is finite, and that share's `checksum`."""
    if not all(map(_is_on_accelerator, table.values())):
        return {name: _checksum_in_place(array) for name, array in table.items()}
    found = jax.device_get(_checksums_on_devices(table))  # Every host gets the whole sums.
    first = jax.process_index() == 0
    return {name: (bool(finite), int(total) * first) for name, (finite, total) in found.items()}


def checksum(array: np.ndarray) -> int:
    """The wrapping sum of the bit patterns, which is the same on any layout of devices."""
    return int(np.ravel(array).view(_pattern(array)).sum(dtype=np.uint32))


def _pattern(array: jax.Array | np.ndarray) -> np.dtype:
    return np.dtype(f"uint{8 * min(array.dtype.itemsize, 4)}")


def _is_on_accelerator(array: jax.Array | np.ndarray) -> bool:
    devices: Any = array.sharding.device_set if isinstance(array, jax.Array) else ()
    return any(device.platform != "cpu" for device in devices)


@jax.jit
def _checksums_on_devices(table: Table) -> dict[str, tuple[jax.Array, jax.Array]]:
    return {
        name: (jnp.isfinite(array).all(), array.view(_pattern(array)).sum(dtype=np.uint32))
        for name, array in jax.tree.map(jnp.atleast_1d, table).items()
    }


def _checksum_in_place(array: jax.Array | np.ndarray) -> tuple[bool, int]:
    """NumPy reads a CPU's arrays where they lie, with nothing to compile."""
    if isinstance(array, jax.Array):
        parts = [np.asarray(each.data) for each in array.addressable_shards if not each.replica_id]
    else:
        parts = [array] if jax.process_index() == 0 else []
    return all(np.isfinite(part).all() for part in parts), sum(map(checksum, parts))
