"""What the names of folders and files say: wrappers, copies, splits and classes."""

import posixpath
import re
from collections.abc import Collection, Sequence

from jaxgan.data import splits
from jaxgan.data.contents import MOST_ILLUSTRATIONS
from jaxgan.data.conventions import split_folders
from jaxgan.data.conventions.table import Row, Table, grouped
from jaxgan.data.images.image_source import spread
from jaxgan.data.labels import listed
from jaxgan.io import storage

CLASS_FOLDERS = "in a folder for each class"

_FILES_COMPARED = 8
_THOUSANDS = re.compile(r"\d{5}/img\d{8}\.\w+|(\d\d)000/\1\d{3}\.\w+")  # StyleGAN's tool, and FFHQ.
_MASKS = re.compile(r"(mask|annotation|label|segmentation|trimap)s?|gt|ground.?truth", re.I)
_CLASS_IN_NAME = re.compile(r"([^\W\d][^.]*)\.\d+\.\w+")


def apply(table: Table, class_names: Collection[str], is_chosen: bool) -> None:
    """Gives each row the split and the label that its path implies.

    Folders that are all among the user's `class_names` are classes, whatever they are called.
    `is_chosen` says that the user has named a split.
    """
    rows = _tidied(table, table.rows)
    if not {row.folder for row in rows} <= {*class_names}:
        _divide(table, rows, is_chosen)
    by_split = grouped(table.rows, lambda row: row.split)
    classes: set[str] = set()
    for split in sorted(by_split, key=lambda name: splits.purpose_of(name) != "train"):
        rows = _tidied(table, by_split[split], classes)
        if rule := _label(table, rows, classes):
            table.label_rules[split] = rule
        classes |= {row.label for row in rows if isinstance(row.label, str)}


def _tidied(table: Table, rows: list[Row], classes: Collection[str] = ()) -> list[Row]:
    """Without the folders that unpacking wraps around a set, its masks, or a copy of it."""
    while True:
        if _is_wrapped([row.parts for row in rows]) and rows[0].folder not in classes:
            _strip_folder(rows)
        elif masks := _masks_among({row.folder for row in rows}):
            files = [row.file for row in rows if row.folder in masks]
            table.leave_out(files, f"in {listed(masks)}, taken for the images' masks")
            rows = [row for row in rows if row.folder not in masks]
        elif copy := _copy_among(table.root, rows):
            files = [row.file for row in rows if row.folder == copy]
            table.leave_out(files, f"in {copy}/, which repeats the rest as a copy of the set")
            rows = [row for row in rows if row.folder != copy]
        else:
            return rows


def _is_wrapped(paths: Sequence[list[str]]) -> bool:
    return all(len(parts) > 2 and parts[0] == paths[0][0] for parts in paths)


def _strip_folder(rows: Sequence[Row]) -> None:
    for row in rows:
        del row.parts[0]


def _masks_among(folders: set[str]) -> list[str]:
    """Folders such as `masks`, if the only other is one such as `images`."""
    masks = sorted(filter(_MASKS.fullmatch, folders))
    others = folders - {"", *masks}
    return masks if len(others) == 1 and split_folders.says_nothing(*others) else []


def _copy_among(root: str, rows: Sequence[Row]) -> str:
    """A folder that holds the same paths and bytes as the rest of the set does, or ""."""
    folders = grouped(rows, lambda row: row.folder)
    if len(folders) < 2:
        return ""
    paths = {"/".join(row.parts): row.file for row in rows}
    # Two sibling folders count as copies only if both hold class folders.
    twins = len(folders) == 2 and all(len(row.parts) > 2 for row in rows)
    if twins and not split_folders.are_splits(folders):
        paths = _unwrapped(next(iter(folders.values())))
    for folder in filter(None, folders):
        inside = _unwrapped(folders[folder])
        pairs = [(file, paths[p]) for p, file in inside.items() if paths.get(p, file) != file]
        if 2 * len(pairs) > len(inside):
            sample = (pairs[index] for index in spread(len(pairs), _FILES_COMPARED))
            if all(storage.read(f"{root}/{a}") == storage.read(f"{root}/{b}") for a, b in sample):
                return folder
    return ""


def _unwrapped(rows: Sequence[Row]) -> dict[str, str]:
    """The files of one folder, by their paths inside it."""
    paths = [row.parts[1:] for row in rows]
    while _is_wrapped(paths):
        paths = [parts[1:] for parts in paths]
    return {"/".join(parts): row.file for parts, row in zip(paths, rows, strict=True)}


def _divide(table: Table, rows: list[Row], is_chosen: bool) -> None:
    inner = {row.parts[1] if row.parts[2:] else "" for row in rows}
    if split_folders.only_splits(inner) and not split_folders.are_splits(
        {row.folder for row in rows}
    ):
        for row in rows:  # The splits are inside the classes: cat/train, cat/test.
            row.parts[:2] = row.parts[1::-1]
    folders = grouped(rows, lambda row: row.folder)
    loose = folders.pop("", [])
    if not split_folders.are_splits(folders):
        return
    table.leave_out([row.file for row in loose], "beside the split folders")
    if len(loose) > MOST_ILLUSTRATIONS:
        table.doubts.append(
            f"{len(loose):,} images lie beside the split folders. Move them into one."
        )
    _set_splits(table, folders, is_chosen)


def _set_splits(table: Table, folders: dict[str, list[Row]], is_chosen: bool) -> None:
    flat = {name for name, inside in folders.items() if all(len(r.parts) == 2 for r in inside)}
    assigned = split_folders.assign(folders, flat)
    names = {folder: name for folder in folders if (name := split_folders.parse(folder))}
    table.split_rule = f"the folders {listed(list(names))}"
    unnamed = [folder for folder in folders if folder not in names]
    training = sum(len(folders[each]) for each in names if names[each].purpose == "train")
    if (beside := sum(len(folders[folder]) for folder in unnamed)) and training:
        (table.doubts if beside >= training and not is_chosen else table.warnings).append(
            f"The {beside:,} images in {listed(unnamed)} lie beside the split folders, and are "
            "not trained on. Confirm that with --config.data.split=train or, if all the folders "
            "are classes, list them in --config.data.class_names_file."
        )
    elif unnamed:
        assigned |= {folder: ("train", folder) for folder in unnamed}
    for folder, (split, label) in assigned.items():
        for row in folders[folder]:
            row.split, row.parts[:1] = split, [label] if label else []


def _label(table: Table, rows: list[Row], classes: Collection[str]) -> str:
    """Labels the rows of one split. Returns the rule in words, or "" if they have no labels."""
    above = f"{table.root}/{rows[0].file}".split("/")[-len(rows[0].parts) - 1]
    folders = grouped(rows, lambda row: row.folder)
    if len(folders) == 1 and (only := rows[0].folder) and only not in classes:
        general = split_folders.says_nothing(only) or split_folders.parse(only) or only == "unknown"
        if general or only.lower() == above.lower():
            _strip_folder(rows)
    if all(_THOUSANDS.fullmatch("/".join(row.parts)) for row in rows):
        return ""
    if any(row.folder for row in rows):
        for row in rows:
            row.label = row.folder or None
        return CLASS_FOLDERS
    if not rows[0].split and not split_folders.parse(posixpath.basename(table.root)):
        return ""  # Outside a data set, shot.0001.png is only a numbered frame.
    names = [match[1] if (match := _CLASS_IN_NAME.fullmatch(r.parts[0])) else "" for r in rows]
    if not all(names) or not ({*names} <= {*classes} or 1 < len({*names}) <= len(names) / 2):
        return ""
    for row, name in zip(rows, names, strict=True):
        row.label = name
    return f"with the class at the start of each name, as in {rows[0].parts[0]}"
