"""NumPy files give the same images and labels, whatever their arrays are called."""

import re
import zipfile

import numpy as np
import pytest

from jaxgan.errors import UserError
from tests.data.pictures import GREY, LABELS, PHOTOS, PLANES, assert_holds, in_training
from tests.data.samples import open_source

FLAT = PLANES.reshape(len(PLANES), -1)
HELD_OUT = PHOTOS[:6] // 2


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        if name.endswith(".npz"):
            np.savez(folder / name, **content)
        else:
            np.save(folder / name, content)
    return folder


@pytest.mark.parametrize(
    "files",
    [
        {"set.npz": {"arr_0": PHOTOS, "arr_1": LABELS}},
        {"set.npz": {"images": PLANES, "label": LABELS}},
        {"set.npz": {"faces": PHOTOS, "target": LABELS[:, None], "ids": np.arange(12)}},
        {"set.npz": {"X": PHOTOS, "Y": np.eye(3)[LABELS], "notes": np.array({"by": "me"})}},
        {"set.npz": {"imgs": PHOTOS, "masks": GREY, "labels": LABELS}},
        {"set.npz": {"images": PHOTOS, "data": FLAT, "labels": LABELS, "old_labels": LABELS * 0}},
        {"images.npy": PHOTOS, "labels.npy": LABELS},
        {"k3-imgs.npz": {"arr_0": PHOTOS}, "k3-labels.npz": {"arr_0": LABELS}},
        {f"part{n}.npy": PHOTOS[n : n + 1] for n in range(12)} | {"y.npy": LABELS},
        {f"{n}.npy": PLANES[n] for n in range(12)} | {"labels.npy": LABELS},
        {f"{n}.npz": {"image": PHOTOS[n], "label": LABELS[n]} for n in range(12)},
    ],
)
def test_usual_names(tmp_path, files):
    assert_holds(open_source(save(tmp_path, files)))


@pytest.mark.parametrize("names", ["x_{} y_{}", "{}X {}Y", "{}_images {}_labels", "{} {}_labels"])
@pytest.mark.parametrize("in_one_file", [True, False])
def test_splits(tmp_path, names, in_one_file):
    keys = [name.format(split) for split in ("train", "test") for name in names.split()]
    arrays = dict(zip(keys, [PHOTOS, LABELS, HELD_OUT, LABELS[:6]], strict=True))
    apart = {f"{key}.npy": array for key, array in arrays.items()}
    save(tmp_path, {"set.npz": arrays} if in_one_file else apart)
    assert_holds(source := open_source(tmp_path))
    assert source.split_sizes == {"train": 12, "test": 6}
    assert_holds(open_source(tmp_path, "test"), HELD_OUT, LABELS[:6])


@pytest.mark.parametrize("stack", [PHOTOS, PLANES, GREY[..., 0]])
def test_one_npy_has_no_labels(tmp_path, stack):
    source = open_source(save(tmp_path, {"set.npy": stack}) / "set.npy")
    assert_holds(source, GREY if stack.ndim == 3 else PHOTOS, None)


@pytest.mark.parametrize("stack", [PHOTOS, PLANES, PHOTOS / 255, GREY[..., 0]])
def test_an_npy_for_each_image_is_an_image_file(tmp_path, stack):
    source = open_source(
        save(tmp_path, {f"{'ab'[n // 6]}/{n:02}.npy": stack[n] for n in range(12)})
    )
    np.testing.assert_array_equal(in_training(source), GREY if stack.ndim == 3 else PHOTOS)
    assert source.class_names == ("a", "b")


def test_a_file_for_each_class_of_flat_rows(tmp_path, caplog):
    save(tmp_path, {"all/cat.npy": FLAT[:5], "all/dog.npy": FLAT[5:]})
    with pytest.raises(UserError, match="image_shape=3x32x32"):
        open_source(tmp_path)
    source = open_source(tmp_path, image_shape="3x32x32")
    assert_holds(source, labels=[0] * 5 + [1] * 7)
    assert source.class_names == ("cat", "dog")
    assert "is taken for a class" in caplog.text


def test_what_names_do_not_tell_is_asked(tmp_path):
    save(tmp_path, {"set.npz": {"left": PHOTOS // 2, "right": PHOTOS, "kind": LABELS}})
    with pytest.raises(UserError, match=r"left \[12, 32, 32, 3\], right.*image_feature"):
        open_source(tmp_path)
    with pytest.raises(UserError, match=r"kind.*label_features"):
        open_source(tmp_path, image_feature="right")
    assert_holds(open_source(tmp_path, image_feature="right", label_features="kind"))


@pytest.mark.parametrize(
    "scaled", [PHOTOS / 255, PHOTOS / 127.5 - 1, PHOTOS * 1.0, PHOTOS * 3.0 + 500]
)
def test_the_suggested_range_gives_the_pictures(tmp_path, scaled):
    save(tmp_path, {"set.npy": scaled})
    with pytest.raises(UserError) as refusal:
        open_source(tmp_path)
    suggested = re.search(r"pixel_range=(\S+)\.$", str(refusal.value))[1]
    assert_holds(open_source(tmp_path, pixel_range=suggested), labels=None)


def test_python_objects_are_never_loaded(tmp_path):
    save(tmp_path, {"set.npz": {"images": PHOTOS, "labels": LABELS.astype(object)}})
    with pytest.raises(UserError, match="Python objects"):
        open_source(tmp_path)


def test_numbered_files_are_classes_or_parts_as_their_names_say(tmp_path):
    for word in ("class", "part", "faces"):
        (tmp_path / word).mkdir()
        save(tmp_path / word, {f"{word}_{n}.npy": PHOTOS[4 * n : 4 * n + 4] for n in range(3)})
    assert_holds(open_source(tmp_path / "class"), labels=np.sort(LABELS))
    assert_holds(open_source(tmp_path / "part"), labels=None)
    with pytest.raises(UserError, match="If each numbered file is a class"):
        open_source(tmp_path / "faces")


def test_parts_are_paired_by_their_numbers(tmp_path):
    save(tmp_path, {f"images_{n}.npy": PHOTOS for n in (1, 2)})
    with pytest.raises(UserError, match="images has 1, 2; labels has 2, 3"):
        open_source(save(tmp_path, {f"labels_{n}.npy": LABELS for n in (2, 3)}))


def test_bytes_of_0_and_1_need_their_range(tmp_path):
    masks = (GREY > 127).astype(np.uint8)
    with pytest.raises(UserError, match="pixel_range=0:1"):
        open_source(save(tmp_path, {"set.npy": masks}))
    assert_holds(open_source(tmp_path, pixel_range="0:1"), masks * 255, None)
    assert_holds(open_source(save(tmp_path, {"set.npy": GREY}), pixel_range="0:1"), GREY, None)


def test_odd_arrays_are_read_or_named(tmp_path):
    save(tmp_path, {"a.npz": {"images": PHOTOS[:2], "labels": ["é".encode(), b"b"]}})
    assert open_source(tmp_path / "a.npz").class_names == ("b", "é")
    save(tmp_path, {"none.npy": np.zeros((0, 28, 28), np.uint8)})
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive, archive.open("x.npy", "w") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (10**9, 256, 256, 3)}
        np.lib.format.write_array_header_1_0(file, header)
    for name in ("none.npy", "huge.npz"):
        with pytest.raises(UserError, match=name):
            open_source(tmp_path / name)
