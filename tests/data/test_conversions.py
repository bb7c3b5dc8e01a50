"""The lines that a refusal prints turn each format into a source with the same images."""

import gzip
import json
import pickle

import h5py
import numpy as np
import pyarrow.parquet
import pytest

from jaxgan.errors import UserError
from tests.data.pictures import GREY, LABELS, PHOTOS, PLANES, assert_holds
from tests.data.samples import characters, encode, open_source

NAMES = ("daisy", "roses", "tulips")
ROWS = PLANES.reshape(12, -1)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / 'Zoë\'s "set"').mkdir()
    return folder


def convert(source, name, read=open_source):
    with pytest.raises(UserError, match=name) as refusal:
        read(str(source))
    exec(str(refusal.value).split("\n\n")[1], {})


def test_hdf5(folder):
    with h5py.File(folder / "set.h5", "w") as file:
        file.update({"train/imgs": PLANES, "train/labels": LABELS, "test/imgs": PLANES[:2]})
    convert(folder / "set.h5", "HDF5")
    assert_holds(open_source("converted"))
    assert len(open_source("converted", "test")) == 2


def test_parquet_beside_a_picture_for_its_readme(folder):
    about = {"info": {"features": {"label": {"names": NAMES}}}}
    for split, labels in {"train": np.sort(LABELS), "test": [-1] * 12}.items():
        columns = {"image": [{"bytes": encode(x), "path": None} for x in PHOTOS], "label": labels}
        table = pyarrow.table(columns, metadata={"huggingface": json.dumps(about)})
        pyarrow.parquet.write_table(table, folder / f"{split}-00000-of-00001.parquet")
    (folder / "teaser.png").write_bytes(encode(PHOTOS[0]))
    convert(folder, "Parquet")
    assert_holds(source := open_source("converted"), labels=np.sort(LABELS))
    assert source.class_names == NAMES
    assert_holds(open_source("converted", "test"), labels=None)


@pytest.mark.parametrize("classes", [10, 100])
@pytest.mark.parametrize("kind", ["binary", "Python"])
def test_cifar(folder, kind, classes):
    parts = {f"data_batch_{n + 1}": slice(2 * n, 2 * n + 2) for n in range(6)}
    parts = (
        parts | {"test_batch": slice(3)}
        if classes == 10
        else {"train": slice(12), "test": slice(3)}
    )
    fine = "fine_" if classes == 100 else ""
    for name, part in parts.items():
        if kind == "binary":
            columns = [LABELS[part] * 0] * bool(fine) + [LABELS[part], ROWS[part]]
            np.column_stack(columns).astype(np.uint8).tofile(folder / f"{name}.bin")
        else:
            batch = {"data": ROWS[part], f"{fine}labels": LABELS[part].tolist()}
            (folder / name).write_bytes(pickle.dumps(batch, protocol=2))
    if kind == "binary":
        (folder / ("fine_label_names.txt" if fine else "batches.meta.txt")).write_text(
            "\n".join(NAMES)
        )
    else:
        names = pickle.dumps({f"{fine}label_names": NAMES}, protocol=2)
        (folder / ("meta" if fine else "batches.meta")).write_bytes(names)
    convert(folder, f"CIFAR's {kind} format")
    assert_holds(source := open_source("converted"))
    assert source.class_names == NAMES
    assert_holds(open_source("converted", "test"), PHOTOS[:3], LABELS[:3])


@pytest.mark.parametrize("name", ["{}-{}-idx{}-ubyte.gz", "{}-{}.idx{}-ubyte"])
def test_idx(folder, name):
    for split, count in {"train": 12, "t10k": 3}.items():
        for role, array in {"images": GREY[:count, ..., 0], "labels": LABELS[:count]}.items():
            content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            content += array.astype(np.uint8).tobytes()
            path = folder / name.format(split, role, array.ndim)
            path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    convert(folder, "IDX")
    assert_holds(open_source("converted"), GREY)
    assert_holds(open_source("converted", "test"), GREY[:3], LABELS[:3])


def test_text_in_parquet(folder):
    pyarrow.parquet.write_table(pyarrow.table({"text": ["Zoë", "b"]}), folder / "a.parquet")
    convert(folder / "a.parquet", "Parquet", characters)
    assert characters("converted.jsonl") == "Zoë\nb\n"
