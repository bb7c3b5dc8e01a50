"""Predictions as a CSV file in Kaggle's layout."""

import collections
import csv
import io
import logging
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from etils import epath

from jaxgan.data.images.folders import FileReader
from jaxgan.data.sources import ImageSource
from jaxgan.errors import UserError
from jaxgan.io import files, outputs
from jaxgan.tasks.classifier.model import ClassifierModel

_log = logging.getLogger(__name__)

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


def rows(
    id_name: str, ids: Sequence[str], probabilities: np.ndarray, names: Sequence[str], columns: str
) -> Iterator[Sequence[str]]:
    """The header, then a row for each id. `columns` is "name", "number" or "probabilities"."""
    if repeated := [each for each, count in collections.Counter(ids).items() if count > 1]:
        _log.warning("%d ids occur more than once, such as %r.", len(repeated), repeated[0])
    if columns == "probabilities":
        yield id_name, *names
        # Every digit is kept, since rounding makes ties and ties lower an AUC.
        for example, row in zip(ids, probabilities, strict=True):
            yield example, *(np.format_float_positional(value, trim="0") for value in row)
    else:
        yield id_name, "label"
        for example, number in zip(ids, probabilities.argmax(axis=1), strict=True):
            yield example, names[number] if columns == "name" else str(number)


def write_table(path: epath.PathLike, table: Iterable[Sequence[str]], verbatim: bool) -> None:
    """Unless `verbatim`, an apostrophe leads each cell that a spreadsheet would run."""
    text, escaped = io.StringIO(), 0
    writer = csv.writer(text)
    for row in table:
        cells = [cell if verbatim else _as_text(cell) for cell in row]
        escaped += cells != list(row)
        writer.writerow(cells)
    try:
        outputs.write_file(path, text.getvalue().encode(errors="backslashreplace"))
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error
    if escaped:
        _log.warning(
            "In %d rows of %s, an apostrophe keeps a cell from running as a spreadsheet formula. "
            "For a program to read, such as Kaggle's, write it with --verbatim.",
            escaped,
            path,
        )


def _as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
