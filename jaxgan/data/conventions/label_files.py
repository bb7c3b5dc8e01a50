"""Finding the files that list images with their labels, and matching their rows to images."""

import bisect
import dataclasses
import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from ml_collections import ConfigDict

from jaxgan.data import splits
from jaxgan.data.conventions import columns, sheets, split_folders
from jaxgan.data.conventions.table import Label, Row, Table, composed
from jaxgan.data.labels import listed
from jaxgan.errors import UserError
from jaxgan.io import storage

_STANDARD = re.compile(r"dataset\.json|metadata\.(jsonl|csv)|val_annotations\.txt")
_LIST = re.compile(rf"({'|'.join(splits.WORDS)})?_?(labels|annotations|list)?\.(txt|json)")
_TABLE = re.compile(r"(?!.*(submission|prediction)).*\.(csv|tsv|jsonl)")
_MOST_TABLES = 64  # More than these describe one image each, not the set.


@dataclasses.dataclass
class Listing:
    """What one file says of the images that it names."""

    name: str
    rule: str  # In words; "" if the file has no labels.
    labels: dict[Row, Label | None]
    splits: dict[Row, str]
    warnings: list[str]
    guessed: bool = False  # Whether the labels' column has a name that does not say so.


def candidates(files: Mapping[str, str]) -> list[str]:
    """Those of a source's other files that may hold labels, with held-out ones last."""
    names = {file: posixpath.basename(file).lower() for file in sorted(files)}
    tables = {file for file, name in names.items() if _TABLE.fullmatch(name)}
    tables = tables if len(tables) <= _MOST_TABLES else set()
    found = (
        f for f, name in names.items() if f in tables or is_standard(f) or _LIST.fullmatch(name)
    )
    return sorted(found, key=is_held_out)


def is_standard(file: str) -> bool:
    """Whether the name is one that StyleGAN, Hugging Face or Tiny ImageNet gives its labels."""
    return bool(_STANDARD.fullmatch(posixpath.basename(file).lower()))


def split_of(file: str) -> str:
    """The split that a name such as `train_labels.csv` gives, or ""."""
    name = split_folders.parse(posixpath.basename(file))
    return name.word if name and name.purpose else ""


def is_held_out(file: str) -> bool:
    """Whether the file, or a folder above it, is named as a validation or test split."""
    return any(splits.purpose_of(split_of(part)) not in ("", "train") for part in file.split("/"))


class Lister:
    """Matches files of labels to a table's images. It must be given the training files first."""

    def __init__(self, table: Table, data: ConfigDict) -> None:
        self._rows = sorted(table.rows, key=lambda row: row.file)
        self._purposes = {row.split: splits.purpose_of(row.split) for row in table.rows}
        self._data = data
        self._training_columns: list[str] = []

    def match(self, sheet: sheets.Columns, name: str, path: str) -> Listing:
        """`name` is the file's path below the source, or any other name if it lies outside."""
        folder = name[: name.rfind("/") + 1]
        rows = self._below(folder) or self._rows
        if sheet == {"file": [], "label": []}:
            return Listing(name, f"with no classes, as {name} says", dict.fromkeys(rows), {}, [])
        purpose = splits.purpose_of(split_of(name))
        if purpose and purpose in self._purposes.values():
            rows = self._of_purpose(rows, purpose) or rows
        finder = columns.Finder(rows, composed(folder))
        id_column, found = columns.find_images(sheet, finder, self._data, path)
        if any(len({row.split for row in each[:8]}) > 1 for each in found.values()):
            # Each split numbers its images anew, and a competition labels only the training ones.
            finder = columns.Finder(self._of_purpose(rows, "train") or rows, composed(folder))
            id_column, found = columns.find_images(sheet, finder, self._data, path)
        if not found:
            return Listing(name, "", {}, {}, [])
        if not sheets.ID_COLUMN.fullmatch(sheets.plain(id_column)) and finder.find([id_column]):
            found |= finder.find([id_column])
            sheet, id_column = sheets.without_header(sheet, id_column), "file"
        matched = [_only(found, each, path) for each in sheet[id_column]]
        ids = sheet.pop(id_column)
        named = sheet.pop(columns.find_splits(sheet), [split_of(name)] * len(ids))
        in_splits = {row: s.lower() for row, s in zip(matched, named, strict=True) if row and s}
        listing = Listing(name, "", dict.fromkeys(filter(None, matched)), in_splits, [])
        if missing := [each or '""' for each, row in zip(ids, matched, strict=True) if not row]:
            listing.warnings.append(
                f"{name} has {len(missing):,} of its {len(ids):,} rows without an image: "
                f"{listed(missing, 3)}."
            )
        if self._data.use_labels:
            self._add_labels(listing, sheet, matched, path)
        return listing

    def sidecars(self, files: Mapping[str, str]) -> Iterator[Listing]:
        """WebDataset's labels: `7.cls`, or `7.json` with a "label", beside each `7.jpg`."""
        for suffix in (".cls", ".json") if self._data.use_labels else ():
            names = {row: posixpath.splitext(row.file)[0] + suffix for row in self._rows}
            paths = {row: files[name] for row, name in names.items() if name in files}
            if 2 * len(paths) > len(names) and _sidecar_label(next(iter(paths.values()))):
                labels: dict[Row, Label | None] = {r: _sidecar_label(p) for r, p in paths.items()}
                rule = f"labelled by the {suffix} file beside each, as in a WebDataset"
                yield Listing(f"*{suffix}", rule, labels, {}, [])
                return

    def _add_labels(
        self, listing: Listing, sheet: sheets.Columns, rows: Sequence[Row | None], path: str
    ) -> None:
        wanted = self._data.label_features.split(",") if self._data.label_features else []
        held_out = is_held_out(listing.name)
        if held_out and not wanted and not any(map(columns.is_label_name, sheet)):
            wanted = self._training_columns  # A test list has every column but the labels.
        chosen = columns.find_labels(sheet, wanted, path)
        if not chosen:
            if not held_out and (sheet or not any(row.label for row in listing.labels)):
                listing.warnings.append(
                    f"No labels were found in {listing.name}. Its other columns are: "
                    f"{listed([*sheet]) or 'none'}. Name one in config.data.label_features."
                )
            return
        if not held_out:
            self._training_columns = chosen
        listing.guessed = not wanted and not columns.is_label_name(chosen[0])
        labels = columns.read_labels({name: sheet[name] for name in chosen}, self._data, path)
        purposes = {self._purposes[row.split] for row in rows if row}
        is_test = purposes == {"test"} or splits.purpose_of(split_of(listing.name)) == "test"
        if is_test and not self._data.labels_file and len({*labels} - {None}) == 1 < len(labels):
            listing.warnings.append(
                f"{listing.name} gives every test image the same label, as a sample submission "
                "does. Its labels are used only if config.data.labels_file names it."
            )
            return
        for row, label in zip(rows, labels, strict=True):
            if row and label is not None:
                if listing.labels[row] not in (None, label):
                    raise UserError(
                        f"{path} labels {row.file} both {listing.labels[row]!r} and {label!r}. "
                        "Keep one row for each image."
                    )
                listing.labels[row] = label
        which = f"column{'s' * (len(chosen) > 1)} {listed(list(map(repr, chosen)))}"
        listing.rule = f"labelled by the {which} of {listing.name}"

    def _below(self, folder: str) -> list[Row]:
        ends = (folder, folder + "\U0010ffff")
        low, high = (bisect.bisect(self._rows, end, key=lambda row: row.file) for end in ends)
        return self._rows[low:high]

    def _of_purpose(self, rows: Sequence[Row], purpose: str) -> list[Row]:
        return [row for row in rows if self._purposes[row.split] == purpose]


def _only(found: Mapping[str, list[Row]], image: str, path: str) -> Row | None:
    rows = found.get(image)
    if rows and len(rows) > 1:
        raise UserError(
            f"{image!r} in {path} could be {rows[0].file} or {rows[1].file}. Give whole paths "
            "there, or name one folder as the source and this file as --config.data.labels_file."
        )
    if not rows and "\ufffd" in image:
        raise UserError(f"{path} has {image!r}, which is not UTF-8. Save it as CSV UTF-8.")
    return rows[0] if rows else None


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
