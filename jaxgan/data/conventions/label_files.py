"""Which tables and lists a reading uses. One that names the images and is not used is a doubt."""

import collections
import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence

from ml_collections import ConfigDict

from jaxgan.data import contents, splits
from jaxgan.data.conventions import listings, sheets
from jaxgan.data.conventions.listings import Lister, Listing
from jaxgan.data.conventions.table import Table
from jaxgan.data.labels import listed
from jaxgan.errors import Unavailable, UserError
from jaxgan.io import storage

NO_FILE = "none"

_TABLE = re.compile(r".*\.(csv|tsv|txt|li?st|jsonl?|xml|ya?ml)(\.gz)?", re.I)
_ANSWERS = re.compile(r".*(submission|prediction)[^/]*|(.*/)?sample\.csv", re.I)
_SURELY_TABLE = re.compile(
    rf".*(\.(csv|tsv|jsonl)|dataset\.json)|{sheets.UNREADABLE.pattern}", re.I
)
_SURELY_LABELS = re.compile(r"(.*/)?(train|labels|train.?labels|metadata)\.(csv|tsv|jsonl)", re.I)


def named_files(data: ConfigDict) -> list[str]:
    """The files of `data.labels_file`, which has commas between them."""
    if "," not in data.labels_file or storage.exists(storage.absolute(data.labels_file)):
        return [data.labels_file] if data.labels_file not in ("", NO_FILE) else []
    return [name.strip() for name in data.labels_file.split(",")]


def locate(others: Mapping[str, str], data: ConfigDict) -> dict[str, str]:
    """The whole paths of those files, by their names below the source."""
    named, names = {}, {path: name for name, path in others.items()}
    for given in named_files(data):
        path = storage.absolute(given)
        if not storage.exists(path) and not (path := others.get(given, "")):
            there = listed([*filter(_TABLE.fullmatch, others)]) or "none"
            raise UserError(
                f"config.data.labels_file: {given} does not exist. The source has: {there}."
            )
        named[names.get(path, posixpath.basename(path))] = path
    return named


def read(
    table: Table, named: Mapping[str, str], others: Mapping[str, str], data: ConfigDict
) -> list[Listing]:
    """Beside files that the user has named, the source's own are read only for their splits."""
    lister, used = Lister(table, data), list[Listing]()
    for name in sorted(named, key=listings.is_held_out):
        if not (listing := lister.match(name, named[name], data.use_labels)):
            raise UserError(_names_no_image(named[name], table))
        if (
            data.use_labels
            and listing.other_columns
            and not (listing.rule or listing.splits or used)
        ):
            raise UserError(_has_no_labels(listing))
        if not (
            listing.other_columns or listing.rule or listing.splits or listings.split_name(name)
        ):
            listing.splits = dict.fromkeys(listing.images, "train")
        used.append(listing)
    _name_splits(used)
    if any(map(_holds_out, used)):
        return used
    with_labels = data.use_labels and not named
    found = list(listings.sidecars(table, others)) if with_labels else []
    for name in _candidates(table, {x: at for x, at in others.items() if x not in named}, data):
        try:
            if listing := lister.match(name, others[name], with_labels):
                found.append(listing)
            elif _is_missed(name, table, with_labels) or lister.mentions_images(others[name]):
                _doubt(table, _names_no_image(name, table))
        except Unavailable:
            raise
        except UserError as error:
            is_table = _SURELY_TABLE.fullmatch(name) and storage.stamp(others[name]).size
            if is_table or listings.says_labels(name) or lister.mentions_images(others[name]):
                _doubt(table, str(error))
    _name_splits([*used, *found])
    return used + [each for each in found if _is_used(each, table, with_labels, data)]


def _candidates(table: Table, others: Mapping[str, str], data: ConfigDict) -> list[str]:
    """The files that may name images, with held-out ones last."""
    kinds = [_TABLE] if data.labels_file else [_TABLE, sheets.UNREADABLE]
    files = [file for file in sorted(others) if any(kind.fullmatch(file) for kind in kinds)]
    # What belongs to one image, or lies in the folder of one class, changes no label or split.
    classes = {row.label for row in table.rows} - {None}
    if len(files) > 3:
        images = {row.parts[-1].partition(".")[0] for row in table.rows}
        files = [x for x in files if posixpath.basename(x).partition(".")[0] not in images]
    if len(classes) > 1:
        files = [
            x for x in files if classes.isdisjoint(x.split("/")[:-1]) or _is_named_as_a_list(x)
        ]
    files = [x for x in files if not (contents.is_about_data(x) or _ANSWERS.fullmatch(x))]
    return sorted(files, key=listings.is_held_out)


def _is_missed(file: str, table: Table, with_labels: bool) -> bool:
    """Whether the file's name promises the splits or the labels that the table lacks."""
    has_splits = re.search("split|partition", posixpath.basename(file), re.I)
    has_labels = with_labels and _SURELY_LABELS.fullmatch(file)
    return bool((has_splits and not table.split_rule) or (has_labels and not table.label_rules))


def _is_named_as_a_list(file: str) -> bool:
    return bool(listings.split_name(file) or _SURELY_LABELS.fullmatch(file))


def _name_splits(found: Sequence[Listing]) -> None:
    """`val.txt` lists a split. So does `cars_val.txt`, but only beside a `cars_train.txt`."""
    names = [(each, name) for each in found if (name := listings.split_name(each.name))]
    rests = collections.Counter(
        rest for rest, _ in {(name.rest, name.purpose) for _, name in names}
    )
    for listing, name in names:
        if not listing.splits and (not name.rest or rests[name.rest] > 1):
            listing.splits, listing.guessed = dict.fromkeys(listing.images, name.word), False


def _holds_out(listing: Listing) -> bool:
    return any(splits.purpose_of(split) != "train" for split in set(listing.splits.values()))


def _is_used(listing: Listing, table: Table, with_labels: bool, data: ConfigDict) -> bool:
    name, count, touched = listing.name, len(listing.images), {row.split for row in listing.images}
    among = sum(row.split in touched for row in table.rows)
    purposes = {splits.purpose_of(each) for each in {*listing.splits.values()} or touched}
    take = f"set --config.data.labels_file={shlex.quote(name)}."
    if purposes == {"test"} and len(set(listing.labels.values())) == 1 < count:
        table.warnings.append(
            f"{name} gives each test image one label, as a sample submission does. To use it, "
            f"{take}"
        )
        listing.labels = {}
        return bool(listing.splits)
    # A table of other things matters only until the user has said where the labels are.
    is_open = with_labels and not (data.label_features or _holds_out(listing))
    if listing.other_columns and not listing.rule:
        _doubt(table, _has_no_labels(listing) * is_open)
        return bool(listing.splits)
    if not listing.splits and count <= (among / 2 if listing.rule else among - 1):
        _doubt(table, f"{name} names only {count:,} of {among:,} images. To use just those, {take}")
        return False
    if (
        listing.labels
        and purposes <= {"validation", "test"}
        and not (listing.splits or listings.says_labels(name) or _SURELY_LABELS.fullmatch(name))
    ):
        _doubt(
            table,
            f"{name} labels only held-out images, as predictions do. If it is the truth, name it "
            "test.csv or val.csv.",
        )
        return False
    return True


def _doubt(table: Table, finding: str) -> None:
    if finding:
        table.doubts.append(
            f"{finding} To use no table or list, nor any split that one gives, set "
            f"--config.data.labels_file={NO_FILE}."
        )


def _names_no_image(file: str, table: Table) -> str:
    return (
        f"{file} has no column that names images of the source, such as {table.rows[0].file}. "
        "It needs one of file names, and one of labels or splits."
    )


def _has_no_labels(listing: Listing) -> str:
    return (
        f"No labels were found in {listing.name}, whose other columns are "
        f"{listed(listing.other_columns)}. Name one with --config.data.label_features."
    )
