"""What one table or list says of the images that it names."""

import bisect
import dataclasses
import functools
import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from ml_collections import ConfigDict

from jaxgan.data import splits
from jaxgan.data.conventions import columns, sheets, split_folders
from jaxgan.data.conventions.finder import Finder
from jaxgan.data.conventions.table import Label, Row, Table, composed
from jaxgan.data.labels import listed
from jaxgan.errors import UserError
from jaxgan.io import storage

Value = TypeVar("Value")
Found = dict[str, list[Row]]  # The images that each id could mean.
Rows = Sequence[Row | None]  # The image of each row of a table, if the source has it.

_LABEL_WORDS = re.compile(r"label|annotation|class|attr|truth|solution", re.I)
_OTHER_WORDS = re.compile(r"list|ids?|names?|meta(data)?|ground|", re.I)
_CELL = re.compile(r"""[^\r\n\t,;|"'<>[\]{}:]+""")


@dataclasses.dataclass
class Listing:
    name: str
    images: list[Row]  # Each once.
    missing: list[str] = dataclasses.field(default_factory=list)  # The ids that name none.
    splits: dict[Row, str] = dataclasses.field(default_factory=dict)
    labels: dict[Row, Label] = dataclasses.field(default_factory=dict)
    rule: str = ""  # Where those labels are, in words.
    guessed: bool = False  # Whether neither the column's name nor the file's says "labels".
    other_columns: Sequence[str] = ()  # The columns that give neither ids nor splits.
    class_names: Sequence[str] = ()


def split_name(file: str) -> split_folders.Name | None:
    """The split in a name such as `train_labels.csv`, and the words that are left over."""
    name = split_folders.parse(posixpath.splitext(posixpath.basename(file))[0])
    if not (name and name.purpose):
        return None
    rest = (
        x for x in name.rest.split("_") if not (_LABEL_WORDS.match(x) or _OTHER_WORDS.fullmatch(x))
    )
    return name._replace(rest="_".join(rest).lower())


def is_held_out(file: str) -> bool:
    """Whether the file, or a folder above it, is named as a validation or test split."""
    return any((name := split_name(x)) and name.purpose != "train" for x in file.split("/"))


def says_labels(file: str) -> bool:
    name = split_name(file)
    return bool(_LABEL_WORDS.search(posixpath.basename(file)) or (name and not name.rest))


class Lister:
    """Matches tables to a source's images. It must be given the training tables first."""

    def __init__(self, table: Table, data: ConfigDict) -> None:
        self._rows = sorted(table.rows, key=lambda row: row.file)
        self._data = data
        self._wanted = [sheets.plain(each) for each in data.label_features.split(",") if each]
        self._finder = functools.cache(self._new_finder)
        self._training_columns: list[str] = []

    def mentions_images(self, path: str) -> bool:
        """Whether a file that is no table of these images has the names of several in it."""
        cells = _CELL.findall(storage.read(path, 2**20).replace(b"\0", b"").decode("latin-1"))
        words = {word for cell in cells for word in (cell.strip(), *cell.split())}
        return len(self._finder("", "").find({x for x in words if not _is_number(x)}, "")) > 1

    def match(self, name: str, path: str, with_labels: bool) -> Listing | None:
        """None if it names no image. `name` is its path below the source, if it lies there."""
        sheet, purpose = sheets.read(path), own.purpose if (own := split_name(name)) else ""
        column, found = self._find_images(sheet, name, purpose)
        has_spaces = len(sheet.names) == 1 and sheet.names[0].split()[1:]
        if has_spaces and not _are_whole_paths(found):
            column, found = self._find_images(sheet := sheet.split_at_spaces(path), name, purpose)
        if any(each[1:] and len({row.split for row in each[:8]}) > 1 for each in found.values()):
            # Each split numbers its images anew, and a competition labels only the training ones.
            column, found = self._find_images(sheet, name, "train")
        if not found:
            return None
        ids = sheet[column]
        rows = [_only(found, each, path) for each in ids]
        listing = Listing(name, list(dict.fromkeys(filter(None, rows))))
        listing.missing = [each or '""' for each, row in zip(ids, rows, strict=True) if not row]
        listing.other_columns = [each for each in sheet.names if each != column]
        self._add_splits(listing, sheet, rows, path)
        if with_labels:
            self._add_labels(listing, sheet, rows, path)
        return listing

    def _find_images(self, sheet: sheets.Sheet, name: str, purpose: str) -> tuple[str, Found]:
        """The column that names images, and the images by id. A header that names one is a row."""
        folder = name[: name.rfind("/") + 1]
        finder, folder = self._finder(folder * bool(self._below(folder)), purpose), composed(folder)
        chosen = [x for x in sheet.names if sheets.plain(x) == sheets.plain(self._data.id_feature)]
        best, rival, rank, images = "", "", (False, False), Found()
        for column in chosen or sheet.names:
            found = finder.find(set(sheet[column]), folder)
            # A number can match an image by chance, and a file name cannot.
            own = not all(map(_is_number, found)), _is_id_name(column) or _is_number(column)
            if 2 * len(found) <= len(images) or not (any(own) or chosen or says_labels(name)):
                continue
            if 2 * len(images) <= len(found) or own > rank:
                best, rival, rank, images = column, "", own, found
            elif own == rank and [*map(found.get, sheet[column])] != [
                *map(images.get, sheet[best])
            ]:
                rival = column
        if rival:
            raise UserError(
                f"The columns {best!r} and {rival!r} of {name} both name images. "
                f"Choose one, as in --config.data.id_feature={shlex.quote(best)}."
            )
        if images and sheet.has_header and not _is_id_name(best):
            first = finder.find([best], folder)
            if first or re.fullmatch(r".+\.\w{3,4}|\d+", best):
                best, images = sheet.drop_header(best), images | first
        return best, images

    def _add_splits(self, listing: Listing, sheet: sheets.Sheet, rows: Rows, path: str) -> None:
        # Without a header, the file's name says what a lone column holds.
        hint = re.search("partition|split", posixpath.basename(listing.name), re.I)
        for column in listing.other_columns:
            if sheets.plain(column) in self._wanted or columns.is_label_name(column):
                continue
            title = hint[0] if hint and not sheet.has_header and len(sheet.names) == 2 else column
            if named := columns.as_splits(title, set(cells := sheet[column]), path):
                if listing.splits:
                    raise UserError(f"Several columns of {path} give splits. Keep only one.")
                listing.splits = _by_image(rows, [*map(named.get, cells)], path)
                listing.other_columns = [
                    other for other in listing.other_columns if other != column
                ]

    def _add_labels(self, listing: Listing, sheet: sheets.Sheet, rows: Rows, path: str) -> None:
        held_out, by_plain = (
            is_held_out(listing.name),
            {sheets.plain(x): x for x in listing.other_columns},
        )
        given = self._wanted
        if listing.name.endswith("val_annotations.txt"):  # Tiny ImageNet's, with boxes after it.
            given = ["2"]
        elif held_out and not any(map(columns.is_label_name, by_plain)):
            given = given or self._training_columns  # A test list may have all columns but those.
        if given:
            chosen = [by_plain[each] for each in given] if by_plain.keys() >= {*given} else []
        else:
            chosen = columns.find_labels(sheet, listing.other_columns, path)
        if not chosen:
            return
        labels = columns.read_labels({name: sheet[name] for name in chosen}, self._data, path)
        listing.labels, listing.class_names = _by_image(rows, labels, path), sheet.class_names
        listing.rule = f"the column{'s' * (len(chosen) > 1)} {listed([*map(repr, chosen)])}"
        listing.guessed = not (
            given or columns.is_label_name(chosen[0]) or says_labels(listing.name)
        )
        if not held_out:
            self._training_columns = [*map(sheets.plain, chosen)]

    def _below(self, folder: str) -> list[Row]:
        ends = (folder, folder + "\U0010ffff")
        low, high = (bisect.bisect(self._rows, end, key=lambda row: row.file) for end in ends)
        return self._rows[low:high]

    def _new_finder(self, folder: str, purpose: str) -> Finder:
        """A file such as train.csv names images of that split, if the folders have one."""
        rows = self._below(folder)
        fitting = {
            x for x in {row.split for row in rows} if purpose and splits.purpose_of(x) == purpose
        }
        return Finder([row for row in rows if row.split in fitting] if fitting else rows)


def sidecars(table: Table, files: Mapping[str, str]) -> Iterator[Listing]:
    """WebDataset's labels: `7.cls`, or `7.json` with a "label", beside each `7.jpg`."""
    for suffix in (".cls", ".json") if 2 * len(files) > len(table.rows) else ():
        names = {row: posixpath.splitext(row.file)[0] + suffix for row in table.rows}
        paths = {row: files[name] for row, name in names.items() if name in files}
        if 2 * len(paths) > len(names) and _sidecar_label(next(iter(paths.values()))):
            labels = {row: label for row, at in paths.items() if (label := _sidecar_label(at))}
            yield Listing(f"*{suffix}", [*paths], labels={**labels}, rule="each image's own file")
            return


def _is_id_name(column: str) -> bool:
    return bool(sheets.ID_COLUMN.fullmatch(sheets.plain(column)))


def _is_number(cell: str) -> bool:
    return cell.removesuffix(".0").isdecimal()


def _are_whole_paths(found: Found) -> bool:
    """Whether the spaces in a list's lines are those in the images' own paths."""
    return bool(found) and all(x.count(" ") <= rows[0].file.count(" ") for x, rows in found.items())


def _only(found: Found, image: str, path: str) -> Row | None:
    rows = found.get(image)
    if rows and len(rows) > 1:
        raise UserError(
            f"{image!r} in {path} could be {rows[0].file} or {rows[1].file}. Give whole paths "
            "there, or name one folder as the source and this file as --config.data.labels_file."
        )
    return rows[0] if rows else None


def _by_image(rows: Rows, values: Sequence[Value | None], path: str) -> dict[Row, Value]:
    found: dict[Row, Value] = {}
    for row, value in zip(rows, values, strict=True):
        if row and value is not None and found.setdefault(row, value) != value:
            raise UserError(
                f"{path} gives {row.file} both {found[row]!r} and {value!r}. Keep one row for "
                "each image."
            )
    return found


def _sidecar_label(path: str) -> str | None:
    text = storage.read(path).decode(errors="replace").strip()
    if path.endswith(".cls"):
        return text or None
    try:
        record = dict(json.loads(text))
    except (ValueError, TypeError):
        return None
    found = (record[key] for key in ("label", "cls", "class") if key in record)
    return next((str(each) for each in found if isinstance(each, str | int)), None)
