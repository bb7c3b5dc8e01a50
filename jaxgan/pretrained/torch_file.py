"""Reads the tensors of a `torch.save`d state dict, without PyTorch and without unpickling.

Both containers, the zip file of PyTorch 1.6 onwards and the older stream, describe the tensors in
pickle's notation. That is only parsed here: the names in it are never imported or called.
"""

import dataclasses
import io
import pickletools
import zipfile
import zlib
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxgan.errors import UserError

MAX_BYTES = 2**30

_STREAM_MAGIC = 0x1950A86A20F9469CFC6C
_DTYPES: dict[str, Any] = {
    "torch DoubleStorage": np.float64,
    "torch FloatStorage": np.float32,
    "torch HalfStorage": np.float16,
    "torch BFloat16Storage": jnp.bfloat16,
    "torch LongStorage": np.int64,
    "torch IntStorage": np.int32,
    "torch ByteStorage": np.uint8,
    "torch BoolStorage": np.bool_,
}
_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT"),
    *("BINUNICODE", "SHORT_BINUNICODE", "BINSTRING", "SHORT_BINSTRING"),
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_DAMAGE = (
    *(ValueError, TypeError, LookupError, AttributeError, OverflowError, EOFError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error),
)


class _RefusedError(Exception):
    """The file may be whole, but it is not one that this module reads."""


@dataclasses.dataclass(frozen=True)
class _Storage:
    key: str
    dtype: np.dtype


@dataclasses.dataclass(frozen=True)
class _Tensor:
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def view(self, storages: dict[str, bytes]) -> np.ndarray:
        """NumPy refuses a view that reaches outside its buffer, unless the buffer is empty."""
        content, dtype = storages[self.storage.key], self.storage.dtype
        if not content:
            return np.zeros(0, dtype).reshape(self.shape)
        offset, *strides = (int(each) * dtype.itemsize for each in (self.offset, *self.strides))
        return np.ndarray(self.shape, dtype, content, offset, strides)


def _dictionary(pairs: Any = ()) -> dict:
    if not all(isinstance(key, str | int) for key, _ in pairs):
        raise ValueError("a key is neither text nor a number")
    return dict(pairs)


# What stands in for each function that a state dict asks to have called.
_STAND_INS: dict[str, Callable[..., Any]] = {
    "collections OrderedDict": _dictionary,
    "torch._utils _rebuild_tensor": _Tensor,
    "torch._utils _rebuild_tensor_v2": lambda *arguments: _Tensor(*arguments[:4]),
    "torch._utils _rebuild_parameter": lambda tensor, *_: tensor,
}


def read_state_dict(content: bytes, name: str) -> dict[str, np.ndarray]:
    """Read-only views of the tensors in `content`. `name` is the file's, for messages."""
    try:
        read = _read_zip if content.startswith(b"PK") else _read_stream
        state, storages = read(io.BytesIO(content))
        if not isinstance(state, dict) or not all(isinstance(x, _Tensor) for x in state.values()):
            raise _RefusedError("it holds something other than named tensors")
        return {str(key): tensor.view(storages) for key, tensor in state.items()}
    except _RefusedError as error:
        raise UserError(
            f"Cannot read {name}: {error}. Use a file made by torch.save(model.state_dict())."
        ) from error
    except _DAMAGE as error:
        raise UserError(
            f"{name} is not a whole PyTorch weights file (it has {len(content):,} bytes). "
            "If its download was cut short, fetch it again."
        ) from error


def _read_zip(file: io.BytesIO) -> tuple[Any, dict[str, bytes]]:
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise _RefusedError("it unpacks to over 1 GiB")
        # All members lie in one folder, whose name varies.
        members = {path.partition("/")[2]: archive.read(path) for path in archive.namelist()}
    if members.get("byteorder", b"little") != b"little":
        raise _RefusedError("it was saved on a big-endian machine")
    state = _Parser().parse(io.BytesIO(members["data.pkl"]))
    return state, {path.removeprefix("data/"): content for path, content in members.items()}


def _read_stream(file: io.BytesIO) -> tuple[Any, dict[str, bytes]]:
    parser = _Parser()
    if parser.parse(file) != _STREAM_MAGIC:
        raise ValueError("the magic number is missing")
    _version, _system, state, keys = (parser.parse(file) for _ in range(4))
    storages = {}
    for key in keys:
        length = int.from_bytes(_read_exactly(file, 8), "little")
        storages[key] = _read_exactly(file, length * parser.storages[key].dtype.itemsize)
    return state, storages


def _read_exactly(file: io.BytesIO, size: int) -> bytes:
    content = file.read(size)
    if len(content) < size:
        raise EOFError
    return content


class _Parser:
    """Builds plain data from the few pickle instructions that a state dict needs."""

    def __init__(self) -> None:
        self.storages: dict[str, _Storage] = {}
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def parse(self, file: io.BytesIO) -> Any:
        self._memo.clear()
        for opcode, argument, _ in pickletools.genops(file):
            self._follow(opcode.name, argument)
        return self._stack.pop()

    def _follow(self, instruction: str, argument: Any) -> None:
        stack = self._stack
        match instruction:
            case _ if instruction in _LITERALS:
                stack.append(argument)
            case _ if instruction in _CONSTANTS:
                stack.append(_CONSTANTS[instruction])
            case "PROTO" | "FRAME" | "STOP":
                pass
            case "MARK":
                self._marks.append(len(stack))
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(self._memo[argument])
            case "EMPTY_LIST":
                stack.append([])
            case "EMPTY_DICT":
                stack.append({})
            case "TUPLE":
                stack.append(self._take_marked())
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(self._take(int(instruction[-1])))
            case "APPEND" | "APPENDS":
                items = self._take(1) if instruction == "APPEND" else self._take_marked()
                stack[-1].extend(items)
            case "SETITEM" | "SETITEMS":
                items = self._take(2) if instruction == "SETITEM" else self._take_marked()
                stack[-1].update(_dictionary(list(zip(items[::2], items[1::2], strict=True))))
            case "GLOBAL" | "STACK_GLOBAL":
                name = argument or " ".join(self._take(2))
                if name not in _STAND_INS and name not in _DTYPES:
                    raise _RefusedError(f"it asks to run {name.replace(' ', '.')!r:.80}")
                stack.append(name)
            case "REDUCE":
                name, arguments = self._take(2)
                stack.append(_STAND_INS[name](*arguments))
            case "BUILD":
                stack.pop()  # A state dict's attributes hold only its layers' version numbers.
            case "BINPERSID":
                stack.append(self._storage(*stack.pop()))
            case _:
                raise ValueError(f"{instruction} has no place in a state dict")

    def _storage(self, kind: str, type_name: str, key: str, *rest: Any) -> _Storage:
        _device, _length, *view = rest
        if kind != "storage" or any(view):
            raise _RefusedError("it holds a whole model, or slices saved by PyTorch before 0.4")
        self.storages[key] = _Storage(key, np.dtype(_DTYPES[type_name]))
        return self.storages[key]

    def _take(self, count: int) -> tuple:
        return tuple(reversed([self._stack.pop() for _ in range(count)]))

    def _take_marked(self) -> tuple:
        return self._take(len(self._stack) - self._marks.pop())
