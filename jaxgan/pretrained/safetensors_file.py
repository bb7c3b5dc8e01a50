"""Reading a model's safetensors from Hugging Face, from a folder or from a file."""

import hashlib
import logging
import re
from typing import Any

import jax.numpy as jnp
import numpy as np
import safetensors
from etils import epath

from jaxgan.errors import Unavailable, UserError
from jaxgan.io import download, files, storage, storage_errors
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


def read(source: str, example: str) -> tuple[dict[str, np.ndarray], str]:
    """The tensors in float32, and their file's SHA-256. `example` is a name to suggest."""
    content = torch_weights.read(str(_locate(source, example)))
    return _float_tensors(content, source), hashlib.sha256(content).hexdigest()


def _locate(source: str, example: str) -> epath.Path:
    path = files.absolute(source)
    if path.is_dir():
        if (path / _FILE).exists():
            return path / _FILE
        found = list(path.glob("*.safetensors"))
        if len(found) != 1:
            raise UserError(
                f"The folder {source} has no {_FILE}. Put the model's file of that name there, "
                "or name the .safetensors file itself."
            )
        return found[0]
    if path.exists():
        return path
    if not _HUB_NAME.fullmatch(source) or source.endswith(_WEIGHT_FILE_SUFFIXES):
        raise UserError(
            f"There are no weights at {source!r}. Give a .safetensors file, a folder that holds "
            f"{_FILE}, or a Hugging Face name such as {example}."
        )
    return download.kept_or_fetched(f"hf:{source}/{_FILE}", lambda: _fetch(source))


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
        raise (Unavailable if _is_passing(error) else UserError)(
            f"Cannot get {repository} from Hugging Face: {_explain(error)}. To do without the Hub, "
            f"copy that model's {_FILE} into a folder and give the folder in place of its name."
        ) from error


def _status(error: BaseException) -> int:
    # The client reports some refusals as connection problems, with the response in the cause.
    responses = (getattr(each, "response", None) for each in storage_errors.causes(error))
    return next((each.status_code for each in responses if each is not None), 0)


def _is_passing(error: BaseException) -> bool:
    """A Hub that is never reached may be out of this machine's reach for good."""
    import huggingface_hub.errors

    if status := _status(error):
        return download.is_passing(status)
    never_began = huggingface_hub.errors.LocalEntryNotFoundError, ValueError
    return not isinstance(error, never_began) and not getattr(error, "errno", None)


def _explain(error: BaseException) -> str:
    cause, status = error.__cause__ or error, _status(error)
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
