"""Reads the tensors of a `torch.save`d state dict, without PyTorch and without unpickling.

Both containers, the zip file of PyTorch 1.6 onwards and the older stream, describe the tensors in
pickle's notation, which is only parsed.
"""

import dataclasses
import io
import zipfile
import zlib
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxgan.errors import UserError
from jaxgan.pretrained import pickles
from jaxgan.pretrained.pickles import RefusedError

MAX_BYTES = 2 * 2**30
STREAM_MAGIC = 0x1950A86A20F9469CFC6C

_DTYPES: dict[str, Any] = {
    "torch.DoubleStorage": np.float64,
    "torch.FloatStorage": np.float32,
    "torch.HalfStorage": np.float16,
    "torch.BFloat16Storage": jnp.bfloat16,
    "torch.LongStorage": np.int64,
    "torch.IntStorage": np.int32,
    "torch.ByteStorage": np.uint8,
    "torch.BoolStorage": np.bool_,
}


@dataclasses.dataclass
class Storage:
    """The elements that tensors are views of. A file gives them after all the descriptions."""

    dtype: np.dtype
    content: bytes = b""


@dataclasses.dataclass(frozen=True)
class Tensor:
    storage: Any
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def view(self, storage: Storage) -> np.ndarray:
        """NumPy refuses a view that reaches outside its buffer, unless the buffer is empty."""
        content, dtype = storage.content, storage.dtype
        if not content:
            return np.zeros(0, dtype).reshape(self.shape)
        offset, *strides = (int(each) * dtype.itemsize for each in (self.offset, *self.strides))
        return np.ndarray(self.shape, dtype, content, offset, strides)


# What stands in for each name that a state dict may hold.
STAND_INS: dict[str, Any] = {name: np.dtype(dtype) for name, dtype in _DTYPES.items()} | {
    "collections.OrderedDict": pickles.dictionary,
    "torch._utils._rebuild_tensor": Tensor,
    "torch._utils._rebuild_tensor_v2": lambda *arguments: Tensor(*arguments[:4]),
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
}


def read_state_dict(content: bytes, name: str, *inner: str) -> dict[str, np.ndarray]:
    """Read-only views of the tensors in `content`. `name` is the file's, for messages.

    If the file has one of the keys `inner`, the state dict is what the first of them holds.
    """
    try:
        state = _read_zip(content) if content.startswith(b"PK") else read_stream(content)
        if isinstance(state, dict):
            state = next((state[key] for key in inner if key in state), state)
        if not isinstance(state, dict) or not all(isinstance(x, Tensor) for x in state.values()):
            raise RefusedError("it holds something other than named tensors")
        return {str(key): tensor.view(tensor.storage) for key, tensor in state.items()}
    except RefusedError as error:
        raise UserError(
            f"Cannot read {name}: {error}. Use a file made by torch.save(model.state_dict())."
        ) from error
    except (*pickles.DAMAGE, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"{name} is not a whole PyTorch weights file (it has {len(content):,} bytes). "
            "If its download was cut short, fetch it again."
        ) from error


def read_stream(content: bytes, limit: int = pickles.MAX_INSTRUCTIONS) -> Any:
    """What was saved in the older container: five pickles of up to `limit` instructions each."""
    file, storages = io.BytesIO(content), _Storages()

    def parse() -> Any:
        return pickles.parse(file, STAND_INS, storages.declare, limit)

    if parse() != STREAM_MAGIC:
        raise ValueError("the magic number is missing")
    _version, system, saved, keys = (parse() for _ in range(4))
    if not system["little_endian"]:
        raise RefusedError("it was saved on a big-endian machine")
    if sorted(keys) != sorted(storages):
        raise ValueError("the storages are not those that were declared")
    for storage in (storages[key] for key in keys):
        length = int.from_bytes(_read_exactly(file, 8), "little")
        storage.content = _read_exactly(file, length * storage.dtype.itemsize)
    return saved


def _read_zip(content: bytes) -> Any:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise RefusedError("it unpacks to over 2 GiB")
        # All members lie in one folder, whose name varies.
        members = {path.partition("/")[2]: archive.read(path) for path in archive.namelist()}
    if members.get("byteorder", b"little") != b"little":
        raise RefusedError("it was saved on a big-endian machine")
    storages = _Storages()
    saved = pickles.parse(io.BytesIO(members["data.pkl"]), STAND_INS, storages.declare)
    for key, storage in storages.items():
        storage.content = members[f"data/{key}"]
    return saved


def _read_exactly(file: io.BytesIO, size: int) -> bytes:
    content = file.read(size)
    if len(content) < size:
        raise EOFError
    return content


class _Storages(dict[str, Storage]):
    def declare(self, kind: str, dtype: np.dtype, key: str, *rest: Any) -> Storage:
        _device, _length, *view = rest
        if kind != "storage" or any(view):
            raise RefusedError("it holds a whole model, or slices saved by PyTorch before 0.4")
        if not isinstance(key, str):
            raise ValueError("a storage's key is not text")
        return self.setdefault(key, Storage(dtype))
