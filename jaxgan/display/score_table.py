"""An evaluation's results as text for a terminal."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jaxgan.display import printable

_CLASSES = "eval/classes"


def as_text(results: Mapping[str, Any]) -> str:
    """A table of any classes, and then the totals and the verdict, which so stay in sight."""
    lines = []
    if _are_classes(results.get(_CLASSES)):
        lines += [*_class_lines(results[_CLASSES]), ""]
        results = {key: value for key, value in results.items() if key != _CLASSES}
    cells = {key: text for key, text in _flattened(results) if text}
    verdict = (
        ["", textwrap.fill(cells.pop("verdict"), 100, break_on_hyphens=False)]
        if "verdict" in cells
        else []
    )
    width = max(map(len, cells), default=0)
    return "\n".join(lines + [f"{key:{width}}  {text}" for key, text in cells.items()] + verdict)


def _are_classes(value: Any) -> bool:
    """A user's own task may report anything under that key."""
    needed = {"name", "examples", "f1"}
    is_list = isinstance(value, list) and bool(value)
    return is_list and all(isinstance(each, dict) and needed <= each.keys() for each in value)


def _class_lines(classes: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """The worst come last. Names stand at the right, where their widths move no column."""
    columns = [key for key in classes[0] if key != "name"]
    yield "".join(f"{key:>10}" for key in columns) + "  class"
    for each in sorted((each for each in classes if each["examples"]), key=lambda c: -c["f1"]):
        cells = (f"{x:.3f}" if isinstance(x, float) else _cell(x) for x in map(each.get, columns))
        yield "".join(f"{cell or '-':>10}" for cell in cells) + f"  {_cell(each['name'])}"
    if absent := [each["name"] for each in classes if not each["examples"]]:
        yield textwrap.fill(f"These classes have no examples here: {_cell(absent)}.", 100)


def _flattened(results: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in results.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}/")
        else:
            yield printable.name(f"{prefix}{key}"), _cell(value)


def _cell(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_cell, value))
    if isinstance(value, float):
        return f"{value:.5g}"
    return "" if value is None else printable.name(str(value))
