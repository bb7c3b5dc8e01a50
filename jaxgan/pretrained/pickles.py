"""Parses pickle's notation into plain data. The names in a pickle are never imported or called."""

import io
import itertools
import pickletools
from collections.abc import Callable, Mapping
from typing import Any

# What a pickle that is cut short or garbled makes the parser, or one of its stand-ins, raise.
DAMAGE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, EOFError, RuntimeError)

MAX_INSTRUCTIONS = 1_000_000  # A StyleGAN2 snapshot has some 40,000.

_MAX_ARGUMENTS = 8
_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT"),
    *("BINUNICODE", "SHORT_BINUNICODE", "BINSTRING", "SHORT_BINSTRING"),
    *("BINBYTES", "SHORT_BINBYTES", "BINBYTES8"),
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}


class RefusedError(Exception):
    """The file may be whole, but it is not of the kind that is being read."""


class ForeignName(RefusedError):
    """The pickle names a function or a class that has no stand-in."""

    def __init__(self, name: str) -> None:
        super().__init__(f"it asks to run {name!r:.80}")
        self.name = name


def dictionary(pairs: Any = ()) -> dict:
    if not all(isinstance(key, str | int) for key, _ in pairs):
        raise ValueError("a key is neither text nor a number")
    return dict(pairs)


def parse(
    file: io.BytesIO,
    stand_ins: Mapping[str, Any],
    persistent: Callable[..., Any] | None = None,
    limit: int = MAX_INSTRUCTIONS,
) -> Any:
    """The next pickle in `file`, which may have up to `limit` instructions.

    `stand_ins` has what takes the place of each dotted name, and `persistent` is called with the
    parts of a persistent id. Sets become lists, and an object's attributes are dropped.
    """
    parser = _Parser(stand_ins, persistent)
    for opcode, argument, _ in itertools.islice(pickletools.genops(file), limit):
        if opcode.name == "STOP":
            return parser.stack.pop()
        parser.follow(opcode.name, argument)
    raise RefusedError(f"its pickle has over {limit:,} instructions")


def _call(stand_in: Any, arguments: tuple) -> Any:
    if len(arguments) > _MAX_ARGUMENTS:
        raise ValueError("a call has too many arguments")
    return stand_in(*arguments)


class _Parser:
    def __init__(self, stand_ins: Mapping[str, Any], persistent: Any) -> None:
        self.stack: list[Any] = []
        self._stand_ins = stand_ins
        self._persistent = persistent
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def follow(self, instruction: str, argument: Any) -> None:
        stack = self.stack
        match instruction:
            case _ if instruction in _LITERALS:
                stack.append(argument)
            case _ if instruction in _CONSTANTS:
                stack.append(_CONSTANTS[instruction])
            case "PROTO" | "FRAME":
                pass
            case "MARK":
                self._marks.append(len(stack))
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(self._memo[argument])
            case "EMPTY_LIST" | "EMPTY_SET":
                stack.append([])
            case "EMPTY_DICT":
                stack.append({})
            case "TUPLE":
                stack.append(self._take_marked())
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(self._take(int(instruction[-1])))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = self._take(1) if instruction == "APPEND" else self._take_marked()
                stack[-1].extend(items)
            case "SETITEM" | "SETITEMS":
                items = self._take(2) if instruction == "SETITEM" else self._take_marked()
                stack[-1].update(dictionary(list(zip(items[::2], items[1::2], strict=True))))
            case "GLOBAL" | "STACK_GLOBAL":
                name = ".".join(argument.split(" ") if argument else self._take(2))
                if name not in self._stand_ins:
                    raise ForeignName(name)
                stack.append(self._stand_ins[name])
            case "REDUCE" | "NEWOBJ":
                stack.append(_call(*self._take(2)))  # Only a stand-in can be called.
            case "BUILD":
                stack.pop()
            case "BINPERSID":
                stack.append(_call(self._persistent, stack.pop()))
            case _:
                raise ValueError(f"{instruction} has no place among tensors")

    def _take(self, count: int) -> tuple:
        return tuple(reversed([self.stack.pop() for _ in range(count)]))

    def _take_marked(self) -> tuple:
        return self._take(len(self.stack) - self._marks.pop())
