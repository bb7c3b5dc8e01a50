"""An entry follows its sample's header, ids, order and kind of label, or nothing is written."""

import types

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from jaxgan.errors import UserError
from jaxgan.tasks.classifier.sample_submission import Sample

IDS = ["test/007.jpg", "test/8.jpg"]
CHANCES = np.float32([[0.25, 0.75], [0.875, 0.125]])
PETS, BINARY = ("cat", "dog"), ("0", "1")


def entry(folder, text, names=PETS, usual="name", columns="", positive="", flags=False):
    (folder / "sample.csv").write_bytes(text.encode())
    sample = Sample.read(str(folder / "sample.csv"), IDS, "test")
    model = types.SimpleNamespace(class_names=names, multi_label=flags)
    rows = sample.rows(sample.cells(model, usual, columns, positive), CHANCES[sample.images])
    return " ".join(map(",".join, rows))


@pytest.mark.parametrize(
    ("sample", "options", "wanted"),
    [
        ("image_id,species 8,cat 007,cat", {}, "image_id,species 8,cat 007,dog"),
        ("\ufeffId;Kind\r 7;cat\r 8;cat\r", {}, "Id,Kind 7,dog 8,cat"),
        ("kind,file cat,8.jpg cat,007.jpg", {}, "kind,file cat,8.jpg dog,007.jpg"),
        ("id,label 8, 007,", {}, "id,label 8,cat 007,dog"),
        ("id,label 8,0 007,0", {"usual": "number"}, "id,label 8,0 007,1"),
        ("id,label 8,0 007,0", {"columns": "number"}, "id,label 8,0 007,1"),
        ("id,label 8,0 007,0", {"names": ("3", "5")}, "id,label 8,3 007,5"),
        ("id,p 8,0.5 007,0.5", {"names": BINARY}, "id,p 8,0.125 007,0.75"),
        ("id,p 8,0.5 007,0.5", {"positive": "cat"}, "id,p 8,0.875 007,0.25"),
        ("id,Dog,Cat 8,0,0", {}, "id,Dog,Cat 8,0.125,0.875"),
        ("id,tags 8,cat 007,cat", {"flags": True}, "id,tags 8,cat 007,dog"),
        ("id,x 8,cat", {"columns": "probabilities"}, "id,cat,dog 8,0.875,0.125"),
    ],
)
def test_each_kind_of_sample_is_followed(tmp_path, sample, options, wanted):
    assert entry(tmp_path, sample.replace(" ", "\n"), **options) == wanted


@pytest.mark.parametrize(
    ("sample", "words"),
    [
        ("id,label 8,cat 9,cat", "1 of the 2 ids"),
        ("id,label 8,0 007,0", "--columns=number"),
        ("id,label 8,bird 007,bird", "--columns=name"),
        ("id,label 8,0.5 007,0.5", "--positive"),
        ("id,cat,bird 8,0,0", "the classes' names"),
        ("id,label", "needs a header, and rows"),
    ],
)
def test_a_sample_that_cannot_be_followed_says_what_is_missing(tmp_path, sample, words):
    with pytest.raises(UserError, match=words):
        entry(tmp_path, sample.replace(" ", "\n"))


@hypothesis.given(
    st.permutations(range(12)), st.sampled_from(["a/{:03}.png", "{:03}.png", "{:03}", "{}"])
)
def test_every_row_gets_its_own_image(tmp_path_factory, order, spelling):
    path = tmp_path_factory.getbasetemp() / "sample.csv"
    path.write_text("id,label\n" + "".join(f"{spelling.format(n)},x\n" for n in order))
    assert Sample.read(str(path), [f"a/{n:03}.png" for n in range(12)], "a").images == order


def test_an_id_that_fits_two_files_is_refused(tmp_path):
    (tmp_path / "sample.csv").write_text("id,label\n1,x\n")
    with pytest.raises(UserError, match="no one image"):
        Sample.read(str(tmp_path / "sample.csv"), ["a/1.png", "b/1.png"], "test")
