"""Records that hold no encoded image are read right or refused, and never turned into noise."""

import base64
import io
import re

import numpy as np
import pytest

from jaxgan.errors import UserError
from tests.data.pictures import GREY, LABELS, PHOTOS, PLANES, assert_holds, in_training
from tests.data.samples import encode, open_source, write_records

STATED = {"image_height": 32, "image_width": 32, "image_channels": 3}


def write(path, contents, compression="", **others):
    rows = zip(contents, LABELS.tolist(), strict=True)
    return write_records(path, [{"image": x, "label": y, **others} for x, y in rows], compression)


def write_stylegan(folder, labels=None):
    for level in range(2, 6):
        small = PLANES[..., :: 32 >> level, :: 32 >> level]
        rows = [{"shape": list(each.shape), "data": each.tobytes()} for each in small]
        write_records(folder / f"set-r{level:02}.tfrecords", rows)
    if labels is not None:
        np.save(buffer := io.BytesIO(), labels)
        (folder / "set-rxx.labels").write_bytes(buffer.getvalue())
    return folder


@pytest.mark.parametrize("labels", [np.eye(3, dtype=np.float32)[LABELS], LABELS, None])
def test_stylegans_folder_gives_its_largest_size(tmp_path, labels):
    source = open_source(write_stylegan(tmp_path, labels))
    assert_holds(source, labels=None if labels is None else LABELS)


def test_one_of_stylegans_files(tmp_path):
    source = open_source(write_stylegan(tmp_path, np.zeros((12, 0))) / "set-r05.tfrecords")
    np.testing.assert_array_equal(in_training(source), PHOTOS)
    assert source.labels is None
    smallest = open_source(tmp_path / "set-r02.tfrecords")
    np.testing.assert_array_equal(list(smallest.reader.read(np.arange(12))), PHOTOS[:, ::8, ::8])


def test_stylegans_labels_must_match(tmp_path):
    with pytest.raises(UserError, match="rxx.labels do not match the 12 images"):
        open_source(write_stylegan(tmp_path, LABELS[1:]))


def test_other_files_with_such_names_are_all_read(tmp_path):
    for run in (1, 2):
        write(tmp_path / f"set-r0{run}.tfrecords", map(encode, PHOTOS))
    assert len(open_source(tmp_path)) == 24


@pytest.mark.parametrize(
    "to_text", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes]
)
@pytest.mark.parametrize("to_bytes", [np.ndarray.tobytes, encode], ids=["bare", "png"])
def test_base64(tmp_path, to_text, to_bytes):
    texts = [to_text(to_bytes(each)) for each in PHOTOS]
    write(tmp_path / "train-00000-of-00001.tfrecord.gz", texts, "GZIP", **STATED)
    (tmp_path / "discarded-data-00000-of-00001").touch()
    assert_holds(open_source(tmp_path))


@pytest.mark.parametrize(
    ("stored", "shown", "others"),
    [(PHOTOS, PHOTOS, {}), (PLANES, PHOTOS, {}), (PLANES, PHOTOS, STATED), (GREY, GREY, {})],
)
def test_the_suggested_shape_gives_the_pictures(tmp_path, stored, shown, others):
    write(tmp_path / "a.tfrecord", [each.tobytes() for each in stored], **others)
    with pytest.raises(UserError) as refusal:
        open_source(tmp_path)
    suggested = re.search(r"image_shape=([\dx]+)", str(refusal.value))[1]
    assert_holds(open_source(tmp_path, image_shape=suggested), shown)


@pytest.mark.parametrize(
    "stored",
    [GREY / np.float32(255), PHOTOS / np.float32(255), GREY[:, :16] * np.uint16(16), GREY[:, :18]],
    ids=["grey floats", "coloured floats", "16 bits", "not square"],
)
def test_no_shape_is_suggested_that_gives_noise(tmp_path, stored):
    write(tmp_path / "a.tfrecord", [each.tobytes() for each in stored])
    with pytest.raises(UserError, match="No square shape makes pictures"):
        open_source(tmp_path)
