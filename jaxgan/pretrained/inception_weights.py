"""Finding, hashing and converting the weights of the Inception network."""

import functools
import hashlib
from typing import Any

import jax
import numpy as np

from jaxgan.errors import UserError
from jaxgan.io import storage
from jaxgan.io.download import cached_download
from jaxgan.models.vision.inception import Inception
from jaxgan.pretrained import torch_file, torch_weights

URL = (
    "https://github.com/mseitzer/pytorch-fid/releases/download/fid_weights/"
    "pt_inception-2015-12-05-6726825d.pth"
)
CANONICAL_SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"


def load_inception(source: str) -> tuple[dict[str, Any], str]:
    """Variables and their file's SHA-256, from a path, an address, or by default from `URL`."""
    source = source or URL

    def mismatch(reason: str) -> UserError:
        return UserError(
            f"{source} does not hold the Inception network of published FIDs: {reason}. "
            f"torchvision's Inception v3 is another network; the right one is at {URL}."
        )

    content = torch_weights.read(_locate(source))
    tensors = torch_file.read_state_dict(content, source)
    variables = torch_weights.take_variables(_shapes(), tensors, ".".join, mismatch, source)
    return variables, hashlib.sha256(content).hexdigest()


def _locate(source: str) -> str:
    if source.startswith(("http://", "https://")):
        advice = "Fetch it on another machine and copy it to this one, or to a bucket."
        sha256 = CANONICAL_SHA256 if source == URL else ""
        return str(cached_download(source, sha256=sha256, advice=advice))
    if not storage.exists(path := storage.absolute(source)) or storage.is_folder(path):
        raise UserError(f"There is no file {path}. The Inception weights are at {URL}.")
    return path


@functools.cache
def _shapes() -> Any:
    return jax.eval_shape(Inception().init, jax.random.key(0), np.zeros((1, 8, 8, 3), np.float32))
