"""Predictions as a CSV file in Kaggle's layout."""

import collections
import csv
import io
import itertools
import logging
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence

import numpy as np
from etils import epath

from jaxgan.data.images.folders import FileReader
from jaxgan.data.sources import ImageSource
from jaxgan.errors import UserError
from jaxgan.io import files, outputs
from jaxgan.tasks.classifier.model import ClassifierModel

_log = logging.getLogger(__name__)

Cells = Callable[[np.ndarray], dict[str, list[str]]]  # From probabilities to columns, by title.

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def check_destination(path: str) -> None:
    """Refuses, before any work is done, a path that could not or should not be written."""
    target = files.absolute(path)
    if target.suffix.lower() != ".csv" or target.is_dir():
        raise UserError(f"--out is {path}, but must name a .csv file, such as submission.csv.")


def usual_columns(model: ClassifierModel, source: ImageSource) -> str:
    """Labels as such a source would store them: folders have names, and records numbers."""
    if model.multi_label:
        return "probabilities"
    # Names that are numbers are the training labels themselves, which need not start at 0.
    named = isinstance(source.reader, FileReader) or all(map(str.isdecimal, model.class_names))
    return "name" if named else "number"


def cells(names: Sequence[str], columns: str, title: str = "label") -> Cells:
    """`columns` is "name", "number" or "probabilities"."""
    if columns == "probabilities":
        return probabilities_of({name: number for number, name in enumerate(names)})
    shown = _shown(names, columns)
    return lambda rows: {title: [shown[number] for number in rows.argmax(axis=1)]}


def probabilities_of(classes: Mapping[str, int]) -> Cells:
    """Every digit is kept, since rounding makes ties and ties lower an AUC."""
    return lambda rows: {
        title: [np.format_float_positional(value, trim="0") for value in rows[:, number]]
        for title, number in classes.items()
    }


def flags_of(names: Sequence[str], title: str) -> Cells:
    """One column, with the names of the likely flags between spaces."""
    return lambda rows: {title: [" ".join(itertools.compress(names, row > 0.5)) for row in rows]}


def true_labels(labels: np.ndarray, names: Sequence[str], columns: str) -> dict[str, list[str]]:
    if labels.ndim == 2:
        return {f"true_{name}": [*map(str, labels[:, n])] for n, name in enumerate(names)}
    shown = _shown(names, columns)
    return {"true_label": [shown[number] for number in labels]}


def _shown(names: Sequence[str], columns: str) -> Sequence[str]:
    return [*map(str, range(len(names)))] if columns == "number" else names


def rows(
    id_name: str, ids: Sequence[str], columns: Mapping[str, Sequence[str]]
) -> Iterator[Sequence[str]]:
    """The header, then a row for each id."""
    if repeated := [each for each, count in collections.Counter(ids).items() if count > 1]:
        _log.warning("%d ids occur more than once, such as %r.", len(repeated), repeated[0])
    yield id_name, *columns
    yield from zip(ids, *columns.values(), strict=True)


def write_table(
    path: epath.PathLike, table: Iterable[Sequence[str]], verbatim: bool, kept: Container[str] = ()
) -> None:
    """Unless `verbatim`, an apostrophe leads each cell that a spreadsheet would run.

    `kept` are cells that stay as they are, since they come from a table that must be matched.
    """
    text, escaped = io.StringIO(), 0
    writer = csv.writer(text)
    for row in table:
        safe = [cell if verbatim or cell in kept else _as_text(cell) for cell in row]
        escaped += safe != list(row)
        writer.writerow(safe)
    try:
        outputs.write_file(path, text.getvalue().encode(errors="backslashreplace"))
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error
    if escaped:
        _log.warning(
            "In %d rows of %s, an apostrophe keeps a cell from running as a spreadsheet formula. "
            "For a program to read, such as Kaggle's, `jaxgan predict` has --verbatim.",
            escaped,
            path,
        )


def _as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
