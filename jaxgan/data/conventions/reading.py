"""The one step from a folder's files to its table: names first, then files of labels."""

import collections
import posixpath
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence

from ml_collections import ConfigDict

from jaxgan.data import splits
from jaxgan.data.conventions import folder_names, label_files, sheets
from jaxgan.data.conventions.label_files import Listing
from jaxgan.data.conventions.table import Label, Row, Table, grouped
from jaxgan.data.labels import listed, read_names
from jaxgan.errors import Unavailable, UserError
from jaxgan.io import storage

NO_FILE = "none"

_PART = re.compile(r"(.*[-_ ])?(part|images?|batch|shard|chunk)[-_ ]?\d+", re.I)
_SAYS_LABELS = re.compile(r".*(train|label).*\.(csv|tsv|jsonl)", re.I)


def read(
    root: str, images: Iterable[str], others: Mapping[str, str], data: ConfigDict, split: str = ""
) -> Table:
    """`images` are paths below `root`, and `others` maps the other files' names to whole paths.

    Without `data.use_labels`, files of labels are only read to find the `split` asked for.
    """
    table = Table.of(root, images)
    folder_names.apply(
        table, read_names(data.class_names_file).names if data.class_names_file else ()
    )
    listings: list[Listing] = []
    if data.labels_file != NO_FILE and (data.use_labels or (split and not table.split_rule)):
        listings = _named(table, others, data) if data.labels_file else _found(table, others, data)
    for listing in listings:
        table.warnings += listing.warnings
    _set_splits(table, listings)
    _set_labels(table, [each for each in listings if each.rule], trusted=bool(data.labels_file))
    if data.use_labels and not table.labelled_by_file:
        _warn_of_parts(table)
    used = {listing.name for listing in listings}
    unused = [f for f in others if f not in used and f"*{posixpath.splitext(f)[1]}" not in used]
    table.leave_out(unused, "not read as images or labels")
    return table


def named_files(data: ConfigDict) -> list[str]:
    """The files of `data.labels_file`, which has commas between them."""
    if "," not in data.labels_file or storage.exists(storage.absolute(data.labels_file)):
        return [data.labels_file] if data.labels_file else []
    return [name.strip() for name in data.labels_file.split(",")]


def _named(table: Table, others: Mapping[str, str], data: ConfigDict) -> list[Listing]:
    lister, listings = label_files.Lister(table, data), []
    names = {path: name for name, path in others.items()}
    for given in named_files(data):
        path = storage.absolute(given)
        path = path if storage.exists(path) else others.get(given, path)
        if not storage.exists(path):
            there = listed(label_files.candidates(others)) or "none"
            raise UserError(
                f"config.data.labels_file: {path} does not exist. The source has: {there}."
            )
        listing = lister.match(sheets.read(path), names.get(path, posixpath.basename(path)), path)
        if not listing.labels:
            raise UserError(_names_no_image(path, table))
        listings.append(listing)
    if data.use_labels and not any(listing.rule for listing in listings):
        raise UserError(" ".join(listings[0].warnings) or f"{data.labels_file} has no labels.")
    return listings


def _found(table: Table, others: Mapping[str, str], data: ConfigDict) -> list[Listing]:
    lister = label_files.Lister(table, data)
    listings = list(lister.sidecars(others))
    has_classes = len({row.label for row in table.rows} - {None}) > 1
    sizes = collections.Counter(row.split for row in table.rows)
    for name in label_files.candidates(others):
        standard, split = label_files.is_standard(name), label_files.split_of(name)
        expected = standard or _SAYS_LABELS.fullmatch(posixpath.basename(name))
        sheet = None
        try:
            sheet = sheets.read(others[name])
            listing = lister.match(sheet, name, others[name])
        except Unavailable:
            raise
        except UserError as error:
            if standard or (not has_classes and (expected or sheet)):
                cure = f"To do without such files, set --config.data.labels_file={NO_FILE}."
                raise UserError(f"{error} {cure}") from error
            table.warnings.append(f"{name} is not used. {error}")
            continue
        # A table of something else may name a few images, or have numbers that match their names.
        images = sum(sizes[each] for each in {row.split for row in listing.labels})
        if listing.labels and (standard or split or 4 * len(listing.labels) > images):
            listings.append(listing)
        elif listing.rule:
            table.warnings.append(
                f"{name} is not used, since it names only {len(listing.labels):,} of {images:,} "
                f"images. To train on those, set --config.data.labels_file={shlex.quote(name)}"
            )
        elif expected and not has_classes and not listing.labels:
            table.warnings.append(_names_no_image(name, table))
    if data.label_features and data.use_labels and not any(each.rule for each in listings):
        found = " ".join(warning for each in listings for warning in each.warnings)
        if found:
            raise UserError(f"There is no column {data.label_features!r}. {found}")
    return listings


def _warn_of_parts(table: Table) -> None:
    classes = sorted({str(row.label) for row in table.rows if row.label})
    if len(classes) > 1 and all(map(_PART.fullmatch, classes)):
        table.warnings.append(
            f"Taking {listed(classes, 3)} for classes. If they are only parts of one download, "
            "set --config.data.use_labels=False, or give the labels in config.data.labels_file."
        )


def _names_no_image(file: str, table: Table) -> str:
    return (
        f"{file} has no rows that name an image of the source, such as {table.rows[0].file}. "
        "It needs a column of file names and a column of labels."
    )


def _set_splits(table: Table, listings: Sequence[Listing]) -> None:
    """Lists such as train.csv and val.csv divide the images that no folder holds out."""
    named: dict[Row, str] = {}
    for listing in sorted(listings, key=lambda each: not label_files.is_held_out(each.name)):
        named |= listing.splits
    purposes = {splits.purpose_of(split) for split in set(named.values())}
    in_folders = {splits.purpose_of(split) for split in {row.split for row in table.rows}}
    if "train" not in purposes or len(purposes) < 2 or purposes <= in_folders:
        return
    pool = [row for row in table.rows if not row.split or splits.purpose_of(row.split) == "train"]
    files = listed([each.name for each in listings if each.splits])
    rule = table.label_rules.get(pool[0].split, "") if pool else ""
    table.leave_out([row.file for row in pool if row not in named], f"without a row in {files}")
    for row in pool:
        row.split = named.get(row, "")
        table.label_rules[row.split] = rule
    table.split_rule = " and ".join(filter(None, (table.split_rule, f"the rows of {files}")))


def _set_labels(table: Table, listings: Sequence[Listing], trusted: bool) -> None:
    """A `trusted` file replaces class folders even where it agrees with them."""
    labels, origins = _merged(listings)
    renamed: dict[Label | None, Label | None] = {}
    by_split = grouped(table.rows, lambda row: row.split)
    for split in sorted(by_split, key=lambda name: splits.purpose_of(name) != "train"):
        rows = by_split[split]
        used = list({origins[row].name: origins[row] for row in rows if row in origins}.values())
        if not used:
            continue
        files = listed([each.name for each in used], 3)
        pairs = {(labels[row], row.label) for row in rows if labels.get(row) is not None}
        folders = {row.label for row in rows}
        stylegan = files.lower().endswith("dataset.json")
        if len(folders) > 1 and None not in folders and not trusted and not stylegan:
            if len(pairs) == len(dict(pairs)) == len({folder for _, folder in pairs}):
                renamed |= dict(pairs)  # The file only repeats the folders, which name the classes.
                continue
            numbered = len({re.sub(r"\d+", "", str(folder)) for folder in folders}) == 1
            if used[0].guessed and not numbered:  # Such as each photographer's name.
                table.warnings.append(
                    f"The classes are the folders, though the images are also {used[0].rule}. "
                    f"For those labels, set --config.data.labels_file={shlex.quote(used[0].name)}"
                )
                continue
            table.warnings.append(
                f"The labels come from {files}, which disagrees with the folders. For the folders' "
                f"classes, set --config.data.labels_file={NO_FILE}."
            )
        for row in rows:
            row.label = renamed.get(labels.get(row), labels.get(row))
        table.label_rules[split] = used[0].rule + (" and others like it" if used[1:] else "")
        table.labelled_by_file.add(split)
        if pairs:
            unlabelled = [row.file for row in rows if row.label is None]
            table.leave_out(unlabelled, f"without a row or a label in {files}")


def _merged(listings: Sequence[Listing]) -> tuple[dict[Row, Label | None], dict[Row, Listing]]:
    """Each image's label, and the file that gives it."""
    labels: dict[Row, Label | None] = {}
    origins: dict[Row, Listing] = {}
    for listing in listings:
        for row, label in listing.labels.items():
            if labels.get(row) is None:
                labels[row], origins[row] = label, listing
            elif label not in (None, labels[row]):
                names = [each.name for each in listings if row in each.labels]
                raise UserError(
                    f"Several files label the same images differently: {listed(names)}. Choose "
                    f"with --config.data.labels_file=FILE, or use none with {NO_FILE} for FILE."
                )
    return labels, origins
