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
_DICOM = """
import pydicom  # Run `pip install pydicom` first.
for file in files:
    scan = pydicom.dcmread(file)
    values = pydicom.pixels.apply_modality_lut(scan.pixel_array, scan).astype(np.float32)
    if scan.PhotometricInterpretation == "MONOCHROME1":  # Its lowest value is white.
        values = values.max() + values.min() - values
    target = out / file.relative_to(folder)
    target.parent.mkdir(parents=True, exist_ok=True)
    frames = values.reshape(-1, scan.Rows, scan.Columns, scan.SamplesPerPixel)
    for frame, pixels in enumerate(frames):
        np.save(f"{target}-{frame}.npy", pixels)
"""
_MATLAB = """
import scipy.io
for file in files:
    arrays = {key: x for key, x in scipy.io.loadmat(file, squeeze_me=True).items() if key[0] != "_"}
    for key in [key for key, x in arrays.items() if np.ndim(x) == 4 and x.shape[2] <= 4]:
        arrays[key] = np.moveaxis(arrays[key], 3, 0)  # As in SVHN, the last axis counts images.
    np.savez(out / file.stem, **arrays)
"""
_PIXEL_TABLE = """
import csv
for file in files:
    header, *rows = csv.reader(file.read_text().splitlines())
    pixels = [n for n, name in enumerate(header) if re.match(r"pixel|\\d+x\\d+$", name, re.I)]
    split = [n for n, name in enumerate(header) if name.lower() in ("usage", "split")]
    label = [n for n, name in enumerate(header) if n not in pixels + split and name.lower() != "id"]
    for number, row in enumerate(rows):
        values = np.array(" ".join(row[n] for n in pixels).split(), float).astype(np.uint8)
        names = [row[split[0]] if split else file.stem, *(row[n] for n in label[:1])]
        names[0] = {"PublicTest": "val", "PrivateTest": "test"}.get(names[0], names[0])
        target = out.joinpath(*(re.sub(r"\\W", "_", name) for name in names))
        target.mkdir(parents=True, exist_ok=True)
        np.save(target / f"{number:06}.npy", values.reshape(round(len(values) ** 0.5), -1))
"""
_LABELS_FROM_MATLAB = """import csv, scipy.io
(labels,) = (x.ravel() for key, x in scipy.io.loadmat({path!r}).items() if key[0] != "_")
header, *rows = csv.reader(open("labels.csv", encoding="utf-8"))
rows = [[file, label, split] for (file, _, split), label in zip(sorted(rows), labels, strict=True)]
csv.writer(open("labels.csv", "w", encoding="utf-8", newline="")).writerows([header, *rows])"""
_TEXT_FROM_PARQUET = """import json, pyarrow.parquet
with open("converted.jsonl", "a") as out:
    for row in pyarrow.parquet.read_table({path!r}).to_pylist():
        print(json.dumps(row, default=str), file=out)"""
_FORMATS = (
    _Format("a DICOM file", r".*\.(dcm|DCM|dicom|ima|IMA)", _DICOM),
    _Format("a MATLAB file", r".*\.mat", _MATLAB),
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
    tables = [file for file in files if file.lower().endswith(".csv")]
    heads = {file: storage.read(posixpath.join(root, file), 256) for file in tables[:16]}
    if found := [file for file in heads if re.match(rb'.*,"?(pixel|1x1)', heads[file], re.I)]:
        raise _refusal(_Format("a table of pixels", r".*\.csv", _PIXEL_TABLE), root, found)


def refuse_text(path: str) -> None:
    if path.endswith(".parquet"):
        raise UserError(
            f"{path} is not plain text: it is a Parquet file. Run this Python, and then give "
            f"converted.jsonl as the source.\n\n{_TEXT_FROM_PARQUET.format(path=path)}"
        )


def matlab_labels_advice(path: str) -> str:
    return (
        "If it has one label for each image, in the order of their names, write labels.csv with "
        "`jaxgan inspect SOURCE --table labels.csv`, and fill the labels in with this Python:"
        f"\n\n{_LABELS_FROM_MATLAB.format(path=path)}\n"
    )


def _refusal(known: _Format, root: str, found: list[str]) -> UserError:
    first = posixpath.join(root, found[0])
    if problem := storage.placeholder_problem(storage.read(first, 64)):
        return UserError(f"{first} {problem}.")
    place = "in a local copy of its folder" if is_remote(root) else "in an empty folder"
    files = f"[folder / name for name in {found!r}]"
    if len(found) > 6:
        files = f'sorted(f for f in folder.rglob("*") if re.fullmatch(r"{known.files}", f.name))'
    script = (
        f"import re, numpy as np\nfrom pathlib import Path\n"
        f"folder = Path({'.' if is_remote(root) else root!r})\nfiles = {files}\n"
        f'out = Path("converted")\nout.mkdir(){known.script}'
    )
    return UserError(
        f"{first} is {known.name}, which jaxgan does not read. Run this Python {place}, and then "
        f"give the folder `converted` as the source.{known.caution}\n\n{script.rstrip()}"
    )
