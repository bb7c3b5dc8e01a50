"""The lines that a refusal prints turn each format into a source with the same images."""

import gzip
import json
import pickle

import h5py
import numpy as np
import pyarrow.parquet
import pydicom
import pytest
import scipy.io

import jaxgan
from jaxgan.errors import UserError
from tests.data.pictures import GREY, LABELS, PHOTOS, PLANES, assert_holds
from tests.data.samples import characters, encode, open_source, write_files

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


@pytest.mark.parametrize("inverted", [False, True])
def test_dicom(folder, inverted):
    for number, pixels in enumerate(GREY[..., 0].astype(np.uint16)):
        scan = pydicom.Dataset()
        scan.SOPClassUID, scan.SOPInstanceUID = pydicom.uid.CTImageStorage, f"1.{number}"
        scan.RescaleSlope, scan.RescaleIntercept = 2, -100
        stored = pixels.max() + pixels.min() - pixels if inverted else pixels
        scan.set_pixel_data(stored, "MONOCHROME1" if inverted else "MONOCHROME2", 12)
        scan.save_as(folder / f"slice{number:02}.dcm", enforce_file_format=True)
    convert(folder, "DICOM")
    assert_holds(open_source("converted", pixel_range="-100:410"), GREY, None)


def test_images_in_a_matlab_file(folder):
    scipy.io.savemat(folder / "train_32x32.mat", {"X": np.moveaxis(PHOTOS, 0, 3), "y": LABELS})
    convert(folder, "MATLAB")
    assert_holds(open_source("converted"))


def test_labels_in_a_matlab_file(folder):
    write_files(folder, {f"jpg/image_{n:02}.png": encode(x) for n, x in enumerate(PHOTOS)})
    scipy.io.savemat(folder / "imagelabels.mat", {"labels": LABELS + 1})
    jaxgan.inspect(folder, table="labels.csv")
    convert(folder, "MATLAB", lambda path: open_source(path, labels_file="imagelabels.mat"))
    assert_holds(source := open_source(folder, labels_file="labels.csv"))
    assert source.class_names == ("1", "2", "3")


@pytest.mark.parametrize("in_one_cell", [False, True])
def test_pixels_in_a_table(folder, in_one_cell):
    header = "pixels" if in_one_cell else ",".join(f"pixel{n}" for n in range(GREY[0].size))
    rows = (
        f"{n // 4},{(' ' if in_one_cell else ',').join(map(str, x.ravel()))},{usage}\n"
        for usage, images in {"Training": GREY, "PublicTest": GREY[:2]}.items()
        for n, x in enumerate(images)
    )
    (folder / "moods.csv").write_text(f"mood,{header},Usage\n{''.join(rows)}")
    convert(folder, "table of pixels")
    assert_holds(open_source("converted"), GREY, np.sort(LABELS))
    assert len(open_source("converted", "val")) == 2


def test_stored_statistics_are_refused_by_name(folder):
    np.savez(folder / "reference.npz", mu=np.zeros(8), sigma=np.eye(8))
    with pytest.raises(UserError, match=r"stored FID statistics.*Give the images"):
        open_source(folder / "reference.npz")
