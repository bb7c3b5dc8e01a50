"""Zip and tar archives give what their folders give."""

import io
import json
import os
import tarfile
import zipfile

import pytest

from jaxgan.errors import UserError
from jaxgan.io import archives
from tests.data import samples
from tests.data.conventions.downloads import (
    HELD_OUT,
    TRAIN,
    find,
    labels_by_picture,
    pictures,
    right,
    table,
)
from tests.data.samples import png, write_files

STYLEGAN = pictures("00000/img{n:08}.png")
STYLEGAN["dataset.json"] = json.dumps(
    {"labels": [[f, n % 3] for n, f in enumerate(STYLEGAN)]}
).encode()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXGAN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "archives"


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files, compression=""):
    """A string in place of bytes is the target of a symbolic link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, content, b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize("suffix", ["ZIP", "tar", "tar.gz", "tar.bz2", "tar.xz"])
@pytest.mark.parametrize(
    ("files", "labels"),
    [
        (pictures("set/{c}/été {n}.png") | {"__MACOSX/set/daisy/._0.png": b"x"}, right()),
        (pictures("./set/{n}.png"), dict.fromkeys(TRAIN)),
        (STYLEGAN, right(names="012")),
    ],
    ids=["classes", "flat", "StyleGAN"],
)
def test_an_archive_gives_what_its_folder_gives(tmp_path, suffix, files, labels):
    content = zipped(files) if suffix == "ZIP" else tarred(files, suffix[4:])
    source = find(write_files(tmp_path, {f"set.{suffix}": content}) / f"set.{suffix}")
    unpacked = find(write_files(tmp_path / "set", files))
    assert labels_by_picture(source) == labels
    assert (source.fingerprint, source.ids()) == (unpacked.fingerprint, unpacked.ids())


@pytest.mark.parametrize("nested", [False, True])
def test_a_zip_for_each_split_with_the_labels_beside_them(tmp_path, nested):
    files = {
        "train.zip": zipped(pictures("train/{i}.jpg")),
        "test1.zip": zipped(pictures("test1/{i}.jpg", HELD_OUT)),
        "labels.csv": table("id,label", "{i},{c}"),
    }
    write_files(tmp_path / "download", {"all.zip": zipped(files)} if nested else files)
    source = find(tmp_path / "download")
    assert (labels_by_picture(source), source.split_sizes) == (right(), {"test": 6, "train": 12})


@pytest.mark.parametrize(("suffix", "text"), [("cls", "{}"), ("json", '{{"label": {}}}')])
def test_the_shards_of_a_webdataset(tmp_path, suffix, text):
    for name, numbers in {
        "train-000": TRAIN[:5],
        "train-001": TRAIN[5:],
        "val-000": HELD_OUT,
    }.items():
        labels = {f"{n}.{suffix}": text.format(n % 3).encode() for n in numbers}
        write_files(tmp_path, {f"set/{name}.tar": tarred(pictures("{n}.jpg", numbers) | labels)})
    source = find(tmp_path / "set")
    assert (labels_by_picture(source), source.warnings) == (right(names="012"), ())
    assert labels_by_picture(find(tmp_path / "set/val-*.tar")) == right(HELD_OUT, "012")


def test_links_and_odd_names_inside_an_archive(tmp_path):
    links = tarred({"/cat/0.png": png(0), "dog/0.png": "../cat/0.png"})
    unflagged = zipped({"XXtXX\\0.png": png(0)}).replace(b"XXtXX", "été".encode())
    write_files(tmp_path, {"a.tar": links, "b.zip": unflagged})
    assert find(tmp_path / "a.tar").ids() == ["cat/0.png", "dog/0.png"]
    assert find(tmp_path / "b.zip").ids() == ["été/0.png"]


def test_an_archive_is_unpacked_again_only_when_it_changes(tmp_path, cache):
    path = write_files(tmp_path, {"a.zip": zipped(pictures("{n}.png"))}) / "a.zip"
    assert (len(find(path)), len(find(path)), len(list(cache.iterdir()))) == (12, 12, 1)
    path.write_bytes(zipped(pictures("{n}.png", HELD_OUT)))
    assert (len(find(path)), len(list(cache.iterdir()))) == (6, 1)


def test_the_cache_is_checked_and_cleared_of_leftovers(tmp_path, cache):
    path = write_files(tmp_path, {"a.zip": zipped(pictures("{c}/{n}.png"))}) / "a.zip"
    fingerprint = find(path).fingerprint
    next(cache.rglob("0.png")).unlink()
    assert find(path).fingerprint == fingerprint
    next(cache.rglob("0.png")).write_bytes(png(99))
    write_files(cache, {"killed.partial/0.png": png(0), "unused/0.png": png(0)})
    os.utime(cache / "unused", (0, 0))
    assert find(path).fingerprint == fingerprint
    assert len(list(cache.iterdir())) == 1


@pytest.mark.parametrize("names", [("class_001", "class_002"), ("photos_2023", "photos_2024")])
def test_numbered_zips_keep_their_names(tmp_path, names):
    parts = zip(names, (TRAIN, HELD_OUT), strict=True)
    write_files(tmp_path / "set", {f"{x}.zip": zipped(pictures("{i}.png", n)) for x, n in parts})
    assert labels_by_picture(find(tmp_path / "set")) == {n: names[n >= 12] for n in range(18)}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.zip", zipped({"../../../../../out.png": png(0)}), "leads outside"),
        ("a.tar", tarred({"x/../../../../../../out.png": png(0)}), "leads outside"),
        ("a.tar", tarred({"up": "/etc", "up/out.png": png(0)}), "leads outside"),
        ("a.zip", zipped(STYLEGAN)[:-30], "cut off"),
        ("a.tar", tarred(STYLEGAN)[:2048], "cut off"),
        ("a.tar", tarred(STYLEGAN)[:2100], "cut off"),
        ("a.tgz", tarred(STYLEGAN, "gz")[:-30], "cut off"),
        ("a.zip", samples.LFS_POINTER, "Git LFS pointer"),
        ("a.zip", zipped({}), "holds no"),
        ("a.zip", zipped({"0.png": bytes(2**21)}), "the limit for its size"),
        ("a.tgz", tarred({"0.png": bytes(2**21)}, "gz"), "the limit for its size"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_is_refused_and_leaves_no_file(tmp_path, monkeypatch, name, content, message):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 2**20)
    with pytest.raises(UserError, match=message):
        find(write_files(tmp_path, {name: content}) / name)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] in (
        [name],
        [name, ".receipt"],
    )
