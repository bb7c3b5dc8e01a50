"""The table of (file, label, split) that the conventions fill in."""

import collections
import dataclasses
import os
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from jaxgan.data.labels import listed

Label = str | tuple[str, ...]  # One class, or all the classes of a multi-label image.


@dataclasses.dataclass(slots=True, eq=False)
class Row:
    file: str  # The path below the table's root.
    parts: list[str]  # The parts of that path that no rule has used yet.
    split: str = ""
    label: Label | None = None

    @property
    def folder(self) -> str:
        return self.parts[0] if len(self.parts) > 1 else ""


@dataclasses.dataclass
class Table:
    root: str
    rows: list[Row]
    split_rule: str = ""  # Where the splits come from, in words.
    label_rules: dict[str, str] = dataclasses.field(default_factory=dict)  # The same, by split.
    labelled_by_file: set[str] = dataclasses.field(default_factory=set)  # Names of splits.
    warnings: list[str] = dataclasses.field(default_factory=list)
    left_out: list[str] = dataclasses.field(default_factory=list)
    doubts: list[str] = dataclasses.field(default_factory=list)  # Evidence against this reading.
    class_order: Sequence[str] = ()  # If a file gives one.

    @classmethod
    def of(cls, root: str, files: Iterable[str]) -> "Table":
        rows = [Row(file, composed(file).split("/")) for file in files]
        return cls(root, sorted(rows, key=lambda row: row.parts))

    def leave_out(self, files: Sequence[str], why: str) -> None:
        """Drops these files, which need not be images, with a warning that names them."""
        if files:
            dropped, names = set(files), [printable(file) for file in files]
            self.rows = [row for row in self.rows if row.file not in dropped]
            self.left_out += names
            self.warnings.append(left_out_warning(names, why))


def left_out_warning(names: Sequence[str], why: str) -> str:
    return f"Leaving out {len(names):,} file{'s' * (len(names) > 1)} {why}: {listed(names, 3)}."


def grouped(rows: Iterable[Row], key: Callable[[Row], str]) -> dict[str, list[Row]]:
    groups = collections.defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)


def printable(name: str) -> str:
    """A name that is not UTF-8 keeps its odd bytes as escapes."""
    return os.fsencode(name).decode(errors="backslashreplace")


def composed(name: str) -> str:
    """macOS stores accents apart from their letters, and would otherwise sort differently."""
    return name if name.isascii() else unicodedata.normalize("NFC", printable(name))
