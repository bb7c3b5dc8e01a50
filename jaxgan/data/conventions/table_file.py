"""The table as a CSV file of `file,label,split`, which a user can edit and give back."""

import csv
import io
import json
import re

from ml_collections import ConfigDict

from jaxgan.data.conventions import columns, sheets
from jaxgan.data.conventions.table import Label, Table, composed
from jaxgan.errors import UserError

_HEADER = ["file", "label", "split"]
_FORMULA = re.compile(r"\s|[=+@-]")


def encode(table: Table, data: ConfigDict) -> bytes:
    """A label that a spreadsheet would run, or that would read back otherwise, is a JSON list."""
    labels = [row.label if data.use_labels else None for row in table.rows]
    cells = [label if isinstance(label, str) else "" for label in labels]
    try:
        is_plain = columns.read_labels({"label": cells}, data, "") == labels
    except UserError:
        is_plain = False
    if not is_plain or any(map(_FORMULA.match, set(cells))):
        cells = ["" if x is None else json.dumps(as_tuple(x), ensure_ascii=False) for x in labels]
    writer = csv.writer(text := io.StringIO())
    writer.writerow(_HEADER)
    for row, cell in zip(table.rows, cells, strict=True):
        file = composed(row.file)
        writer.writerow(
            ["./" * bool(_FORMULA.match(file)) + file, cell, re.sub(r"^\W", "_", row.split)]
        )
    return text.getvalue().encode()


def apply(table: Table, path: str, data: ConfigDict) -> bool:
    """If the file is such a table, takes it as the whole truth, to which no rule adds."""
    sheet, by_file = sheets.read(path), {composed(row.file): row for row in table.rows}
    if [*map(sheets.plain, sheet.names)] != _HEADER or data.label_features:
        return False
    files, cells, splits = (sheet[name] for name in sheet.names)
    rows = [by_file.get(file.removeprefix("./")) for file in files]
    if 2 * sum(map(bool, rows)) <= len(rows):
        return False
    labels, has_splits = columns.read_labels({"label": cells}, data, path), any(splits)
    for row, file, label, split in zip(rows, files, labels, splits, strict=True):
        if by_file.pop(file.removeprefix("./"), None) is None or not row:
            problem = " twice" if row else ", which the source lacks"
            raise UserError(f"{path} names {file}{problem}. Correct or remove that row.")
        if has_splits and not split:
            raise UserError(f"{path} gives {file} no split. Fill one in, or remove that row.")
        row.label, row.split = label, split.lower()
    table.leave_out([row.file for row in by_file.values()], f"without a row in {path}")
    table.labelled_by_file = {row.split for row in table.rows if row.label is not None}
    table.label_rules = dict.fromkeys(table.labelled_by_file, f"labelled by {path}")
    table.split_rule = f"the rows of {path}" * has_splits
    bare = [r.file for r in table.rows if r.label is None and r.split in table.labelled_by_file]
    if bare and data.use_labels:
        raise UserError(f"{path} gives {bare[0]} no label. Fill one in, or remove that row.")
    return True


def as_tuple(label: Label) -> tuple[str, ...]:
    return (label,) if isinstance(label, str) else label
