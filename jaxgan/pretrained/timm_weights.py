"""Reading timm's safetensors, from Hugging Face or from a file, as a backbone's variables."""

import dataclasses
import functools
import hashlib
import logging
import re
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors
from etils import epath

from jaxgan.errors import UserError
from jaxgan.io import files, storage
from jaxgan.models.vision.backbones import backbone
from jaxgan.pretrained import torch_weights

_log = logging.getLogger(__name__)

_FILE = "model.safetensors"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_WEIGHT_FILE_SUFFIXES = (".safetensors", ".bin", ".pth", ".pt")
_FLOATS: dict[str, Any] = {
    "F64": np.float64,
    "F32": np.float32,
    "F16": np.float16,
    "BF16": jnp.bfloat16,
}
_HEADS = ("fc", "classifier")


@dataclasses.dataclass(frozen=True)
class Pretrained:
    variables: dict[str, Any]  # The backbone's "params" and "batch_stats", in float32.
    head: dict[str, np.ndarray]  # "kernel" and "bias" of the last layer; empty if it was cut off.
    sha256: str


def load_timm(name: str, source: str) -> Pretrained:
    """Weights for `backbone(name)` from a Hugging Face name, a folder or a file."""
    content = torch_weights.read(str(_locate(source)))
    tensors = _float_tensors(content, source)
    head = {}
    for layer in _HEADS:
        if {f"{layer}.weight", f"{layer}.bias"} <= tensors.keys():
            weight, bias = tensors.pop(f"{layer}.weight"), tensors.pop(f"{layer}.bias")
            head = {"kernel": weight.T, "bias": bias}
    return Pretrained(_variables(name, tensors, source), head, hashlib.sha256(content).hexdigest())


def _locate(source: str) -> epath.Path:
    path = files.absolute(source)
    if path.is_dir():
        if (path / _FILE).exists():
            return path / _FILE
        found = list(path.glob("*.safetensors"))
        if len(found) != 1:
            raise UserError(
                f"The folder {source} has no {_FILE}. Put timm's file of that name there, "
                "or name the .safetensors file itself."
            )
        return found[0]
    if path.exists():
        return path
    if not _HUB_NAME.fullmatch(source) or source.endswith(_WEIGHT_FILE_SUFFIXES):
        raise UserError(
            f"There are no weights at {source!r}. Give a .safetensors file, a folder that holds "
            f"{_FILE}, or a Hugging Face name such as timm/resnet18.a1_in1k."
        )
    return epath.Path(_fetch(source))


def _fetch(repository: str) -> str:
    import huggingface_hub  # Slow to import, and a folder of weights does not need it.

    # The cache comes first, so that a restart neither waits for the Hub nor gets other weights.
    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, _FILE)
        if isinstance(cached, str):
            return cached
        _log.info("Downloading %s from Hugging Face.", repository)
        return huggingface_hub.hf_hub_download(repository, _FILE)
    except Exception as error:  # Its HTTP and transfer libraries' errors share no other base.
        raise UserError(
            f"Cannot get {repository} from Hugging Face: {_explain(error)}. To do without the Hub, "
            f"copy that model's {_FILE} into a folder and give the folder in place of its name."
        ) from error


def _explain(error: BaseException) -> str:
    # The client reports some refusals as connection problems, with the response in the cause.
    cause = error.__cause__ or error
    responses = [getattr(each, "response", None) for each in (error, cause)]
    status = next((each.status_code for each in responses if each is not None), None)
    if status in (401, 403):
        return f"access was refused (HTTP {status}). Check the name; a private model needs HF_TOKEN"
    if status == 404:
        return f"there is no such model, or it has no {_FILE} (HTTP 404). Check the name"
    if status:
        return f"the server answered HTTP {status}. Try again later"
    detail = str(cause).partition("\n")[0].rstrip(".")
    return f"the download failed ({detail or type(cause).__name__})"


def _float_tensors(content: bytes, source: str) -> dict[str, np.ndarray]:
    try:
        entries = safetensors.deserialize(content)
    except safetensors.SafetensorError as error:
        if storage.is_lfs_pointer(content):
            cure = "It is a Git LFS pointer: run `git lfs pull` in its repository"
        elif content.startswith((b"PK\x03\x04", b"\x80\x02")):
            cure = f"It looks like a PyTorch pickle, which is never loaded: use the model's {_FILE}"
        else:
            cure = "If its download was cut short, fetch it again"
        raise UserError(f"{source} is not a whole safetensors file. {cure}.") from error
    return {
        key: np.frombuffer(entry["data"], _FLOATS[entry["dtype"]])
        .reshape(entry["shape"])
        .astype(np.float32, copy=False)
        for key, entry in entries
        if entry["dtype"] in _FLOATS
    }


@functools.cache
def _shapes(name: str) -> Any:
    init = functools.partial(backbone(name).init, train=False)
    return jax.eval_shape(init, jax.random.key(0), np.zeros((1, 32, 32, 3), np.float32))


def _variables(name: str, tensors: dict[str, np.ndarray], source: str) -> dict[str, Any]:
    def layer_name(path: list[str]) -> str:
        return ".".join(path[1:]).replace("_", ".")  # The first is the stage, which timm lacks.

    def mismatch(reason: str) -> UserError:
        return UserError(
            f"{source} does not hold timm's {name}: {reason}. "
            "Choose the backbone that these weights were made for, or other weights."
        )

    variables = torch_weights.take_variables(_shapes(name), tensors, layer_name, mismatch, source)
    if tensors:  # A ResNet-34 has every tensor of a ResNet-18, and more.
        raise mismatch(f"it also has {min(tensors)}")
    return variables
