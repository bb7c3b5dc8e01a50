"""From a file of PyTorch's tensors to the variables of a Flax network."""

from collections.abc import Callable
from typing import Any

import numpy as np
from flax import traverse_util

from jaxgan.errors import UserError
from jaxgan.io import storage
from jaxgan.pretrained import torch_file

_LEAVES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}


def read(path: str) -> bytes:
    if storage.stamp(path).size > torch_file.MAX_BYTES:
        raise UserError(
            f"{path} is over 2 GiB, more than any network that jaxgan reads. Name another file."
        )
    return storage.read(path)


def as_kernel(weight: np.ndarray) -> np.ndarray:
    """From PyTorch's [out, in, height, width] or [out, in] to Flax's layout."""
    return np.moveaxis(weight, (-4, -3), (-1, -2)) if weight.ndim >= 4 else weight.T


def take_variables(
    shapes: Any,
    tensors: dict[str, np.ndarray],
    layer_name: Callable[[list[str]], str],
    mismatch: Callable[[str], UserError],
    source: str,
) -> dict[str, Any]:
    """Moves out of `tensors` a float32 value for each of the variables in `shapes`.

    `layer_name` gives PyTorch's name for a path of Flax modules.
    """
    variables = {}
    for path, expected in traverse_util.flatten_dict(shapes).items():
        _collection, *layers, leaf = path
        key = f"{layer_name(layers)}.{_LEAVES.get(leaf, leaf)}"
        if key not in tensors:
            raise mismatch(f"it lacks {key}")
        tensor = tensors.pop(key)
        turned = as_kernel(tensor) if leaf == "kernel" else tensor
        if turned.shape != expected.shape:
            raise mismatch(f"{key} has the wrong shape, {tensor.shape}")
        variables[path] = np.ascontiguousarray(turned, np.float32)
        if not np.isfinite(variables[path]).all():
            raise UserError(f"{key} in {source} holds NaN or infinity. Use other weights.")
    return traverse_util.unflatten_dict(variables)
