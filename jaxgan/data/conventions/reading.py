"""The one step from a folder's files to its table: names first, then tables and lists.

What speaks against the reading goes into the table's `doubts` and is not raised here, so that the
table can still be written out and corrected.
"""

import posixpath
import shlex
from collections.abc import Iterable, Mapping, Sequence

from ml_collections import ConfigDict

from jaxgan.data import splits
from jaxgan.data.conventions import evidence, folder_names, label_files, table_file
from jaxgan.data.conventions.listings import Listing
from jaxgan.data.conventions.table import Label, Row, Table, grouped
from jaxgan.data.labels import listed, read_names


def read(root: str, images: Iterable[str], others: Mapping[str, str], data: ConfigDict) -> Table:
    """`images` are paths below `root`, and `others` maps the other files' names to whole paths."""
    table, named = Table.of(root, images), label_files.locate(others, data)
    used: list[Listing] = []
    if not (len(named) == 1 and table_file.apply(table, next(iter(named.values())), data)):
        classes = read_names(data.class_names_file).names if data.class_names_file else ()
        folder_names.apply(table, classes, bool(data.split))
        if data.labels_file != label_files.NO_FILE:
            used = label_files.read(table, named, others, data)
        _set_splits(table, [each for each in used if each.splits])
        _set_labels(table, [each for each in used if each.labels], data)
        evidence.check(
            table, set().union(*(each.images for each in used)), classes, data.use_labels
        )
    for each in (listing for listing in used if listing.missing):
        table.warnings.append(
            f"{each.name} has {len(each.missing):,} rows without an image: "
            f"{listed(each.missing, 3)}."
        )
    if data.label_features and data.use_labels and not (table.labelled_by_file or table.doubts):
        table.doubts.append(f"No table has the column {data.label_features!r}.")
    sources = [each.name for each in used if each.labels]
    if table.doubts and not named and 0 < len(sources) <= len({row.split for row in table.rows}):
        flag = f"--config.data.labels_file={shlex.quote(','.join(sources))}"
        table.doubts.append(f"To take the labels from {listed(sources)} alone, set {flag}.")
    names = {*named, *(each.name for each in used)}
    unused = [f for f in others if f not in names and f"*{posixpath.splitext(f)[1]}" not in names]
    table.leave_out(unused, "not read as images or labels")
    return table


def _set_splits(table: Table, lists: Sequence[Listing]) -> None:
    """Lists and columns divide the images that no folder holds out."""
    folders = sorted({row.split for row in table.rows})
    words = sorted({word for each in lists for word in {*each.splits.values()}})
    # Such as val and validation. A folder's spelling wins, and trainval becomes train.
    spelling = {splits.purpose_of(word) or word: word for word in (*words, *folders)}
    same = {word: spelling[splits.purpose_of(word) or word] for word in (*words, *folders)}
    train = spelling.get("train", "train")
    named = {row: row.split for row in table.rows if same[row.split] not in ("", train)}
    pool, clashes = [row for row in table.rows if row not in named], []
    for listing in sorted(lists, key=lambda each: "trainval" in each.splits.values()):
        for row, word in listing.splits.items():
            split = named.setdefault(row, same[word])
            if split != same[word] and (word, splits.purpose_of(split)) != (
                "trainval",
                "validation",
            ):
                clashes.append(row.file)
    files = listed([each.name for each in lists])
    if clashes:
        table.doubts.append(
            f"The folders and {files} put {listed(clashes, 3)} in several splits. Name the lists "
            "to use, as in --config.data.labels_file=train.txt,test.txt."
        )
    given = set(map(named.get, pool))
    if given in (set(), {None}, {train}):
        return
    rest = [row.file for row in pool if row not in named]
    if train in given or 10 * len(rest) < len(pool):  # Beside a lone test list, the rest trains.
        table.leave_out(rest, f"without a row in {files}")
    for row in pool:
        split = named.get(row, train).replace("trainval", "train")
        table.label_rules.setdefault(split, table.label_rules.get(row.split, ""))
        row.split = split
    table.split_rule = " and ".join(filter(None, (table.split_rule, f"the rows of {files}")))


def _set_labels(table: Table, lists: Sequence[Listing], data: ConfigDict) -> None:
    """A file or a column that the user has named replaces class folders in any case."""
    labels: dict[Row, Label] = {}
    for listing in lists:
        if labels and any(labels.get(row, label) != label for row, label in listing.labels.items()):
            table.doubts.append(
                "Several files label the same images differently: "
                f"{listed([x.name for x in lists])}. Choose with --config.data.labels_file=FILE."
            )
        labels = listing.labels | labels
        table.class_order = table.class_order or listing.class_names
    renamed: dict[Label | None, Label | None] = {}
    by_split = grouped(table.rows, lambda row: row.split) if lists else {}
    for split in sorted(by_split, key=lambda name: splits.purpose_of(name) != "train"):
        rows = by_split[split]
        if not (used := [each for each in lists if not each.labels.keys().isdisjoint(rows)]):
            continue
        files, folders = listed([each.name for each in used], 3), {row.label for row in rows}
        are_classes = len(folders) > 1 and None not in folders and not evidence.are_parts(folders)
        if are_classes and not (data.labels_file or data.label_features):
            pairs = {(labels[row], row.label) for row in rows if row in labels}
            if len(pairs) == len(dict(pairs)) == len({folder for _, folder in pairs}):
                renamed |= dict(pairs)  # The file only repeats the folders, which name the classes.
                continue
            table.doubts.append(
                f"The labels in {files} disagree with the folders. For the folders' classes, set "
                "--config.data.labels_file=none."
            )
            if used[0].guessed:
                continue
        elif used[0].guessed and not data.labels_file:
            table.doubts.append(
                f"Nothing says that the labels are in {used[0].rule} of {files}. If not, set "
                "--config.data.labels_file=none."
            )
        for row in rows:
            row.label = renamed.get(label := labels.get(row), label)
        table.label_rules[split] = f"labelled by {used[0].rule} of {files}"
        table.labelled_by_file.add(split)
        unlabelled = [row.file for row in rows if row.label is None]
        table.leave_out(unlabelled, f"without a row or a label in {files}")
