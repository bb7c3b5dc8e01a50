"""Reads the networks in one of NVIDIA's StyleGAN2 snapshots, without PyTorch.

A snapshot is a pickle that holds its networks' source code, which an ordinary load would run.
Here the pickle is only parsed, and that code is dropped.
"""

import dataclasses
import io
import re
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxgan.errors import UserError
from jaxgan.io import storage
from jaxgan.pretrained import pickles, torch_file, torch_weights
from jaxgan.pretrained.pickles import RefusedError

NETWORKS = ("G", "D", "G_ema")

_MAX_PARTS = 2000  # Modules and arrays in one network. The generator for 1024 px has some 260.
_MAX_STORAGE_INSTRUCTIONS = 100
_ATTRIBUTES = (
    *("architecture", "activation", "conv_clamp", "bias_gain"),
    *("group_size", "num_channels"),  # Of the batch deviation.
)
_SCALARS = {"f8": "<d", "f4": "<f", "i8": "<q", "i4": "<i"}
_FILTER = np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 64

_ONLY_STYLEGAN2 = "jaxgan imports the StyleGAN2 networks of stylegan2-ada-pytorch and stylegan3"
_FROM_TENSORFLOW = (
    "it is from the TensorFlow releases of StyleGAN. If it holds a StyleGAN2, convert it with "
    "`python legacy.py --source=OLD.pkl --dest=NEW.pkl` in NVIDIA's stylegan2-ada-pytorch, and "
    "import the new file. That script runs the code in the file, so use it only on one you trust"
)
_FROM_R3GAN = (
    "it is an R3GAN snapshot, and only StyleGAN2's can be imported. To train an R3GAN from the "
    "start, use --config=configs/r3gan.py"
)
_FROM_STYLEGAN3 = (
    "it holds StyleGAN3's alias-free generator, which jaxgan does not have. Use a snapshot that "
    "was trained with --cfg=stylegan2, such as those whose names begin with stylegan2-"
)
_FROM_TORCH_SAVE = (
    "it is a zip file or a checkpoint of torch.save, as other ports of StyleGAN2 write. Give a "
    ".pkl that NVIDIA's code wrote, unpacked if it came in an archive"
)


@dataclasses.dataclass(frozen=True)
class Network:
    """Both tables are by PyTorch's dotted names, such as synthesis.b8.conv0.weight."""

    arrays: dict[str, np.ndarray]  # Parameters and buffers, as read-only views in their layout.
    attributes: dict[str, str | float | None]  # The layers' settings, such as conv_clamp.


@dataclasses.dataclass(frozen=True)
class _Module:
    class_name: str
    state: dict[str, Any]


def _ignored(*_: Any) -> None:
    """Stands in for a value that the networks do not need."""


_STAND_INS = torch_file.STAND_INS | {
    "torch_utils.persistence._reconstruct_persistent_obj": (
        lambda meta: _Module(meta["class_name"], meta["state"])
    ),
    "torch.storage._load_from_bytes": lambda content: content,  # Read once a network needs it.
    "collections.OrderedDict": lambda: {},
    "dnnlib.util.EasyDict": lambda: {},
    "builtins.set": _ignored,
    "numpy.ndarray": _ignored,
    "numpy.dtype": lambda code, *_: _SCALARS.get(code) if isinstance(code, str) else None,
}
for _module in ("numpy.core.multiarray", "numpy._core.multiarray"):  # NumPy 2 renamed it.
    _STAND_INS[f"{_module}._reconstruct"] = _ignored
    _STAND_INS[f"{_module}.scalar"] = lambda form, raw: (
        struct.unpack(form, raw)[0] if form in [*_SCALARS.values()] else None
    )


def read_snapshot(path: str) -> dict[str, Network]:
    """The networks G, D and G_ema in the file at `path`."""
    absolute = storage.absolute(path)
    if not storage.exists(absolute) or storage.is_folder(absolute):
        raise UserError(
            f"There is no file {path}. Name a snapshot on this machine or in a bucket, such as "
            "network-snapshot-001000.pkl."
        )
    return parse_snapshot(torch_weights.read(absolute), path)


def parse_snapshot(content: bytes, name: str) -> dict[str, Network]:
    """`name` is the file's, for messages."""
    if problem := storage.placeholder_problem(content):
        raise UserError(f"{name} {problem}.")
    try:
        top = _parse(content)
        if missing := [key for key in NETWORKS if not isinstance(top.get(key), _Module)]:
            raise RefusedError(
                f"it has no {' or '.join(missing)}. Give the whole snapshot, with G, D and G_ema"
            )
        return {key: _network(top[key], len(content)) for key in NETWORKS}
    except RefusedError as error:
        raise UserError(f"Cannot import {name}: {error}.") from error
    except (*pickles.DAMAGE, struct.error) as error:
        raise UserError(
            f"{name} is cut short or damaged (it has {len(content):,} bytes). Download or copy it "
            "again."
        ) from error


def _parse(content: bytes) -> dict[str, Any]:
    if content.startswith(b"PK"):
        raise RefusedError(_FROM_TORCH_SAVE)
    if not content.startswith(b"\x80"):
        raise RefusedError("it is not a pickle. Give a .pkl that NVIDIA's code wrote")
    try:
        top = pickles.parse(io.BytesIO(content), _STAND_INS)
    except pickles.ForeignName as error:
        if error.name == "dnnlib.tflib.network.Network":
            raise RefusedError(_FROM_TENSORFLOW) from error
        if error.name.startswith(("training.networks.", "R3GAN.")):
            raise RefusedError(_FROM_R3GAN) from error
        raise RefusedError(f"{error}, which no StyleGAN2 snapshot does. Nothing was run") from error
    if top == torch_file.STREAM_MAGIC:
        raise RefusedError(_FROM_TORCH_SAVE)
    return top if isinstance(top, dict) else {}


def _network(root: _Module, file_size: int) -> Network:
    network, unread = Network({}, {}), file_size
    for name, part in _parts(root):
        if isinstance(part, _Module):
            if part.class_name == "SynthesisInput":
                raise RefusedError(_FROM_STYLEGAN3)
            for key in filter(part.state.__contains__, _ATTRIBUTES):
                if not isinstance(part.state[key], str | int | float | None):
                    raise ValueError(f"{key} is neither text nor a number")
                network.attributes[f"{name}.{key}"] = part.state[key]
            continue
        # A few bytes could otherwise describe any amount of memory, by repeating elements.
        unread -= len(part.storage)
        elements = torch_file.read_stream(part.storage, _MAX_STORAGE_INSTRUCTIONS)
        array = part.view(elements)
        if unread < 0 or not 0 < array.nbytes <= len(elements.content):
            raise ValueError("an array is empty, or larger than what the file holds of it")
        if not np.isfinite(array).all():
            raise RefusedError(
                f"{name} holds NaN or infinity, so its run had diverged. Use an earlier snapshot"
            )
        network.arrays[name] = array
    if root.class_name not in ("Generator", "Discriminator"):
        kind = root.class_name if isinstance(root.class_name, str) else None
        raise RefusedError(f"it holds a {kind!r:.80}, but {_ONLY_STYLEGAN2}")
    for name in [name for name in network.arrays if name.endswith(".resample_filter")]:
        if not np.array_equal(network.arrays.pop(name), _FILTER):
            raise RefusedError(f"{name} is not [1, 3, 3, 1], the only filter that jaxgan has")
    return network


def _parts(root: _Module) -> Iterator[tuple[str, Any]]:
    """Every module and tensor below `root`, by name. A frozen layer's weights are buffers."""
    waiting: list[tuple[str, Any]] = [("", root)]
    for name, part in waiting:  # The list grows as the loop goes.
        yield name, part
        for table in ("_parameters", "_buffers", "_modules") if isinstance(part, _Module) else ():
            for key, child in part.state[table].items():
                if len(waiting) > _MAX_PARTS or not re.fullmatch(r"\w{1,64}", key, re.ASCII):
                    raise ValueError("the modules are endless, or have odd names")
                if child is not None:
                    waiting.append((f"{name}.{key}".lstrip("."), child))
