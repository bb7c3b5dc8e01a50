"""What the names of the images say against a reading, with the flag for each likely meaning."""

import collections
import re
from collections.abc import Collection, Iterator, Sequence

from jaxgan.data import splits
from jaxgan.data.conventions import split_folders
from jaxgan.data.conventions.table import Row, Table, grouped, printable
from jaxgan.data.labels import listed

_IF_CLASSES = (
    "If the outer folders are the classes, list them in --config.data.class_names_file. To do "
    "without classes, set --config.data.use_labels=False."
)
_PART = re.compile(r"(.*[-_ ])?(part|images?|batch|shard|chunk)[-_ ]?\d+|\d{5}", re.I)
_MASK = re.compile(r"masks?|seg(mentation)?s?|gt|truth|trimaps?|depths?|mattes?", re.I)
_NO_CLASS = re.compile(
    r"(jpeg)?images?|imgs?|data(set)?|examples|samples|thumb(nail)?s|inputs?|targets|outputs?"
    r"|labels|annotations|[hl]r|masks|pred(ictions?)?|unlabell?ed|docs?|assets",
    re.I,
)
_LAST_WORD = re.compile(r"(?P<rest>.+)[-_. ](?P<word>\d?[^\W\d_]+)(_\d)?")
_FIRST_WORD = re.compile(r"(?P<word>[^\W\d_]+)[-_. ](?P<rest>.+)")


def check(table: Table, in_lists: set[Row], classes: Collection[str], use_labels: bool) -> None:
    """`in_lists` are the images that a table names, and `classes` those that the user has named."""
    for split, rows in grouped(table.rows, lambda row: row.split).items():
        unlisted = [row for row in rows if row not in in_lists]
        table.doubts += _shadows(unlisted)
        if classes and {row.folder for row in rows} <= {*classes}:
            continue
        if splits.purpose_of(split) in ("", "train"):
            table.doubts += _further_splits(unlisted if table.split_rule else rows)
        if split not in table.labelled_by_file and any(row.folder for row in rows):
            folders = grouped(rows, lambda row: row.folder)
            table.doubts += _twin_folders(folders)
            if use_labels and any(row.label for row in rows):
                table.doubts += _against_classes(folders)


def are_parts(folders: Collection[object]) -> bool:
    return all(_PART.fullmatch(str(folder)) for folder in folders)


def _shadows(rows: Sequence[Row]) -> Iterator[str]:
    """Finds files such as 7_mask.png, 7.png or masks/7.png, which go with 7.jpg."""
    found, every = collections.defaultdict(list), set(map(_stem, rows))
    for folder, inside in grouped(rows, lambda row: "/".join(row.parts[:-1])).items():
        stems: dict[str, Row] = {}
        for row in inside:
            if stems.setdefault(_stem(row), row) is not row:
                found[row.file.rpartition(".")[2]].append(row)
        for pattern, others in ((_LAST_WORD, every), (_FIRST_WORD, stems.keys())):
            matches = [match for match in map(pattern.fullmatch, stems) if match]
            rests = collections.Counter(match["rest"] for match in matches)
            for match in matches:
                is_mask = rests[match["rest"]] > 1 and _MASK.fullmatch(match["word"])
                if is_mask or match["rest"] in others:
                    found[match["word"].lower()].append(stems[match[0]])
        for word in set(filter(_MASK.fullmatch, split_folders.words(folder))):
            found[f"{word.lower()}/"] += inside
    for word, shadows in found.items():
        is_a_set = _MASK.fullmatch(word) or 10 * len(shadows) >= len(rows) > 3
        if is_a_set and word != "copy" and len(shadows) < len(rows):
            yield (
                f"{len(shadows):,} files with {word.rstrip('/')!r} in their paths shadow other "
                f"images, as masks do: {_shown(shadows)}. Move them away, or choose the images "
                "with a glob in --config.data.source, and their split with --config.data.split."
            )


def _twin_folders(folders: dict[str, list[Row]]) -> Iterator[str]:
    twins = collections.defaultdict(list)
    for folder, rows in folders.items():
        twins[frozenset(map(_stem, rows))].append(folder)
    for stems, names in (
        (stems, names) for stems, names in twins.items() if names[1:] and len(stems) > 1
    ):
        # Classes often number their images alike, from 0 or 1.
        numbers = [int("0" + re.sub("[^0-9]", "", stem)[-9:]) for stem in stems]
        counted = max(numbers) <= len(stems) and len({re.sub(r"\d", "", x) for x in stems}) == 1
        if not counted or any(_NO_CLASS.fullmatch(x) or _MASK.fullmatch(x) for x in names):
            yield (
                f"The folders {listed(names, 3)} have files of the same names, as images and their "
                "masks do. Name one as --config.data.source or, if they are classes, list them in "
                "--config.data.class_names_file."
            )


def _further_splits(rows: Sequence[Row]) -> Iterator[str]:
    inner = {x: split_folders.parse(x) for x in {part for row in rows for part in row.parts[1:-1]}}
    held = {x for x, name in inner.items() if name and name.purpose != "train" and not name.rest}
    held = {x for x in held if not all(x in row.parts for row in rows)}
    if split_folders.only_splits(outer := {row.folder for row in rows}):
        held |= outer
    files = "/".join([row.parts[-1] for row in rows]).lower()
    words = (
        set(re.findall(r"(?<![a-z])(?:train|val|valid|test)(?![a-z])", files))
        if "train" in files
        else set()
    )
    if held or words > {"train"}:
        yield (
            "The paths of the training images speak of further splits: "
            f"{listed(sorted(held or words))}. Choose those images with a glob in "
            "--config.data.source, and the held-out ones in --config.data.eval_source."
        )


def _against_classes(folders: dict[str, list[Row]]) -> Iterator[str]:
    loose = folders.pop("", [])
    inner = {name: {"/".join(r.parts[1:-1]) for r in rows} for name, rows in folders.items()}
    odd = sorted(filter(_NO_CLASS.fullmatch, folders))
    if are_parts(folders) and not "".join(folders).isdecimal():
        odd = list(folders)
    if divided := next((name for name in inner if len(inner[name]) > 1), ""):
        yield (
            f"{divided}/ would be one class, but has the folders "
            f"{listed(sorted(inner[divided] - {''}), 3)}. If it is the whole set, name it as "
            f"--config.data.source. {_IF_CLASSES}"
        )
    elif loose:
        yield (
            f"There are class folders, but also images in none: {_shown(loose)}. Move those, or "
            "ignore the folders with --config.data.use_labels=False."
        )
    elif odd and len(folders) > 1:
        yield f"{listed(odd, 3)} would be classes, but look like parts of a download. {_IF_CLASSES}"


def _stem(row: Row) -> str:
    return row.parts[-1].rpartition(".")[0] or row.parts[-1]


def _shown(rows: Sequence[Row]) -> str:
    return listed([printable(row.file) for row in rows], 3)
