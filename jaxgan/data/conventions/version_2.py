"""How runs with a `data.input_version` of 1 or 2 read a folder. They resume on these rules."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ml_collections import ConfigDict

from jaxgan.data import splits
from jaxgan.data.conventions import folder_names, reading
from jaxgan.data.conventions.table import Table
from jaxgan.data.records import file_kinds
from jaxgan.errors import UserError


def read(root: str, images: Iterable[str]) -> Table:
    table = Table.of(root, images)
    rows, words = table.rows, set(splits.WORDS)
    while all(len(row.parts) > 2 and row.folder == rows[0].folder for row in rows):
        for row in rows:
            del row.parts[0]
    folders = {row.folder.lower() for row in rows} - {""}
    if folders and (folders <= words or ("train" in folders and len(folders & words) > 1)):
        table.rows = [row for row in rows if row.folder]
        for row in table.rows:
            row.split = row.parts.pop(0).lower()
    for row in table.rows:
        row.label = row.folder or None
        if row.label:
            table.label_rules[row.split] = folder_names.CLASS_FOLDERS
    return table


def differences(
    name: str, old: Table, images: Sequence[str], others: Mapping[str, str], data: ConfigDict
) -> Iterator[str]:
    """A warning, if a new run would read the folder otherwise."""

    def content(table: Table) -> set[tuple[object, ...]]:
        return {(row.file, row.split, data.use_labels and row.label) for row in table.rows}

    newer = [file for file, path in others.items() if file_kinds.kind_of(path) == "image"]
    try:
        if content(reading.read(old.root, [*images, *newer], others, data)) == content(old):
            return
    except UserError:  # Nothing that a new run would be asked may stop this one.
        pass
    yield (
        f"A new run would find other images, labels or splits in {name}. This run has "
        f"config.data.input_version={data.input_version}, so it reads the folder as it was "
        "trained. `jaxgan inspect` shows the new reading; to train on that, use a new --workdir."
    )
