"""Finding, hashing and converting the weights of the Inception network."""

import functools
import hashlib
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from flax import traverse_util

from jaxgan import files
from jaxgan.data import torch_file
from jaxgan.data.download import cached_download
from jaxgan.errors import UserError
from jaxgan.models.inception import Inception

URL = (
    "https://github.com/mseitzer/pytorch-fid/releases/download/fid_weights/"
    "pt_inception-2015-12-05-6726825d.pth"
)
CANONICAL_SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"

_TORCH_LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}


def load_inception(source: str) -> tuple[dict[str, Any], str]:
    """Variables and their file's SHA-256, from a path, an address, or by default from `URL`."""
    content = _read(_locate(source))
    tensors = torch_file.read_state_dict(content, source or URL)
    return _variables(tensors, source or URL), hashlib.sha256(content).hexdigest()


def _locate(source: str) -> epath.Path:
    if source and not source.startswith(("http://", "https://")):
        return files.absolute(source)
    sha256 = CANONICAL_SHA256 if source in ("", URL) else ""
    advice = "Fetch it on another machine and copy it to this one, or to a bucket."
    return epath.Path(cached_download(source or URL, sha256=sha256, advice=advice))


def _read(path: epath.Path) -> bytes:
    try:
        if not path.exists() or path.is_dir():
            raise UserError(f"There is no file {path}. The Inception weights are at {URL}.")
        if path.stat().length > torch_file.MAX_BYTES:
            raise UserError(f"{path} is over 1 GiB, but the Inception weights take 96 MB.")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from error


@functools.cache
def _shapes() -> Mapping[tuple[str, ...], jax.ShapeDtypeStruct]:
    def initial_variables() -> Any:
        return Inception().init(jax.random.key(0), jnp.zeros((1, 8, 8, 3)))

    return traverse_util.flatten_dict(jax.eval_shape(initial_variables))


def _variables(tensors: Mapping[str, np.ndarray], source: str) -> dict[str, Any]:
    variables = {}
    for path, expected in _shapes().items():
        _collection, *layers, leaf = path
        key = ".".join([*layers, _TORCH_LEAVES[leaf]])
        tensor = tensors.get(key, np.zeros(0))
        tensor = tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor.T
        if tensor.shape != expected.shape:
            fault = f"has shape {tensors[key].shape}" if key in tensors else "is missing"
            raise UserError(
                f"{source} does not hold the Inception network of published FIDs: {key} {fault}. "
                f"torchvision's Inception v3 is another network; the right one is at {URL}."
            )
        variables[path] = np.ascontiguousarray(tensor, np.float32)
        if not np.isfinite(variables[path]).all():
            raise UserError(f"{key} in {source} holds NaN or infinity. Fetch the file again.")
    return traverse_util.unflatten_dict(variables)
