"""Formats that jaxgan does not read: naming them, with a few lines of Python that convert them."""

import dataclasses
import posixpath
import re
from collections.abc import Sequence

from jaxgan.errors import UserError
from jaxgan.io import storage
from jaxgan.io.files import is_remote


@dataclasses.dataclass(frozen=True)
class _Format:
    name: str
    files: str  # A regular expression for the names of its files.
    script: str  # It reads `files` and writes into `out`.
    caution: str = ""


_HDF5 = """
import h5py
for file in files:
    with h5py.File(file) as source:
        keys = []
        source.visit(keys.append)
        arrays = {key: source[key] for key in keys if isinstance(source[key], h5py.Dataset)}
        np.savez(out / f"{file.stem}.npz", **arrays)
"""
_PARQUET = """
import json, pyarrow.parquet
IMAGE, LABEL = "image", "label"  # The columns. With no labels, set LABEL to None.
for part, file in enumerate(files):
    table = pyarrow.parquet.read_table(file)
    about = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    feature = about.get("info", {}).get("features", {}).get(LABEL, {})
    names = dict(enumerate(feature.get("names", [])))
    split = re.findall("train|test|val", f"train {file.parent.name} {file.name}")[-1]
    for number, row in enumerate(table.to_pylist()):
        image, label = row[IMAGE], row[LABEL] if LABEL else -1
        folder = out / split / re.sub(r"^-1$|^\\.+|[/\\\\]", "", str(names.get(label, label)))
        folder.mkdir(parents=True, exist_ok=True)
        content = image["bytes"] if isinstance(image, dict) else image
        (folder / f"{part}-{number:06}.png").write_bytes(content)  # The content tells the format.
"""
_CIFAR_BINARY = """
for file in files:
    start = 1 if "batch" in file.name else 2  # CIFAR-100 has a coarse label first.
    rows = np.fromfile(file, np.uint8).reshape(-1, start + 3072)
    lists = [*file.parent.glob("batches.meta.txt"), *file.parent.glob("fine_label_names.txt")]
    names = {"class_names": each.read_text().split() for each in lists}
    images, labels = rows[:, start:].reshape(-1, 3, 32, 32), rows[:, start - 1]
    np.savez(out / file.stem.replace("data", "train"), images=images, labels=labels, **names)
"""
_CIFAR_PYTHON = """
import pickle
load = lambda file: pickle.loads(file.read_bytes(), encoding="latin1")
for file in files:
    batch, lists = load(file), map(load, file.parent.glob("*meta"))
    fine = "fine_" if "fine_labels" in batch else ""  # CIFAR-100 has two sets of labels.
    names = {"class_names": each[f"{fine}label_names"] for each in lists}
    images, labels = batch["data"].reshape(-1, 3, 32, 32), batch[f"{fine}labels"]
    np.savez(out / file.name.replace("data", "train"), images=images, labels=labels, **names)
"""
_IDX = """
import gzip
for file in files:
    content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    array = np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)
    if array.ndim == 3 and "emnist" in file.name:  # It is stored transposed.
        array = array.swapaxes(1, 2)
    np.save(out / re.sub(r"[-.]idx.*", "", file.name).replace("t10k", "test"), array)
"""
_FORMATS = (
    _Format("an HDF5 file", r".*\.(h5|hdf5?)", _HDF5),
    _Format("a Parquet file", r".*\.parquet", _PARQUET),
    _Format(
        "in CIFAR's binary format", r"(data_batch_\d+|test_batch|train|test)\.bin", _CIFAR_BINARY
    ),
    _Format(
        "in CIFAR's Python format",
        r"data_batch_\d+|test_batch|train|test",
        _CIFAR_PYTHON,
        " Loading a pickle can run code, so do this only if you trust its origin.",
    ),
    _Format("an IDX file, as MNIST's are", r".*idx\d-ubyte(\.gz)?", _IDX),
)


def refuse_known(root: str, files: Sequence[str]) -> None:
    """Raises if any of `files`, which are paths below `root`, has one of these formats."""
    for known in _FORMATS:
        if found := [file for file in files if re.fullmatch(known.files, posixpath.basename(file))]:
            raise _refusal(known, root, sorted(found))


def _refusal(known: _Format, root: str, found: list[str]) -> UserError:
    first = posixpath.join(root, found[0])
    if problem := storage.placeholder_problem(storage.read(first, 64)):
        return UserError(f"{first} {problem}.")
    place = "in a local copy of its folder" if is_remote(root) else "in an empty folder"
    folder = f"Path({'.' if is_remote(root) else root!r})"
    if len(found) > 6:
        files = f'sorted(f for f in {folder}.rglob("*") if re.fullmatch(r"{known.files}", f.name))'
    else:
        files = f"[{folder} / name for name in {found!r}]"
    script = (
        f"import re, numpy as np\nfrom pathlib import Path\nfiles = {files}\n"
        f'out = Path("converted")\nout.mkdir(){known.script}'
    )
    return UserError(
        f"{first} is {known.name}, which jaxgan does not read. Run this Python {place}, and then "
        f"give the folder `converted` as the source.{known.caution}\n\n{script.rstrip()}"
    )
