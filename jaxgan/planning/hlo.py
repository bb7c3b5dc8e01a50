"""What the text of a compiled program says."""

import math
import re

_COLLECTIVE = re.compile(
    r" = (?P<result>.*?) (?P<kind>all-reduce|all-gather|reduce-scatter|all-to-all"
    r"|collective-permute)(?P<start>-start)?\((?P<rest>.*)"
)
_ARRAY = re.compile(r"\b(pred|[a-z]+(\d+))\[([\d,]*)\]")
_INSTRUCTION = re.compile(
    r"%(?P<name>\S+) = (?P<result>.*?) (?P<operation>[a-z][\w-]*)\((?P<operands>[^)]*).*"
)
_NO_KERNEL = re.compile(r"parameter|constant|tuple|get-tuple-element|bitcast|.*-done")


def collectives(text: str) -> dict[str, list[int]]:
    """By kind, the bytes of each collective's result on one device. A loop's body counts once."""
    found: dict[str, dict[str, int]] = {}
    for number, match in enumerate(_COLLECTIVE.finditer(text)):
        sizes = _sizes(match["result"])
        # An asynchronous one is printed in each fusion that advances it, under one chain's number.
        chain = re.search(r'chain_id="(\d+)"', match["rest"])
        holds_operands = match["start"] and match["kind"] != "all-reduce"
        size = max(sizes) if holds_operands else sum(sizes)
        found.setdefault(match["kind"], {})[chain[0] if chain else str(number)] = size
    return {kind: list(sizes.values()) for kind, sizes in found.items()}


def kernels(text: str) -> list[int]:
    """The bytes that each of a GPU's kernels reads and writes, if no cache helps.

    It covers the entry computation, so a loop or a branch counts as one kernel.
    """
    sizes: dict[str, int] = {}
    moved = []
    for match in _INSTRUCTION.finditer(text[text.rindex("\nENTRY") :]):
        written = sizes[match["name"]] = sum(_sizes(match["result"]))
        if not _NO_KERNEL.fullmatch(match["operation"]):
            read = sum(sizes.get(name, 0) for name in re.findall(r"%([\w.-]+)", match["operands"]))
            moved.append(written + (written if "slice" in match["name"] else read))
    return moved


def estimated_cycles(text: str) -> int:
    """The compiler's own guess, which ranks alternatives but is not a time."""
    return sum(map(int, re.findall(r'"estimated_cycles":"(\d+)"', text)))


def memory_shortfall(message: str) -> int | None:
    """From the compiler's refusal, the bytes that the program would have needed."""
    match = re.search(
        r"(?:Used |hbm usage >= |required for HLO temporaries \()([\d.]+)([KMGT])", message
    )
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2])) if match else None


def _sizes(shapes: str) -> list[int]:
    return [
        math.prod(int(side) for side in shape.split(",") if side) * int(bits or 8) // 8
        for _, bits, shape in _ARRAY.findall(shapes)
    ]
