"""Small data sets in the forms that people bring, each with the result that it should give."""

import json
import os
import pathlib
import re

import numpy as np
import pytest
from PIL import Image

from jaxgan.data import sources
from jaxgan.data.images.resizing import Preprocess
from jaxgan.data.text import tokens
from jaxgan.errors import UserError
from tests.data import samples

CASES = {
    name: case
    | {key: str(path.parent / case[key]) for key in ("source", "reference", "real") if key in case}
    for path in pathlib.Path(os.environ.get("JAXGAN_TEST_DATA", "absent")).glob(
        "users-inputs*/expected.json"
    )
    for name, case in sorted(json.loads(path.read_bytes()).items())
}

# The cases that get their second best result, with what the message must say.
REFUSED = {
    "hdf5": "(?s)an HDF5 file.*import h5py",
    "hf_parquet": "(?s)a Parquet file.*pyarrow",
    "cifar_binary": "(?s)CIFAR's binary format.*np.savez",
    "cifar_python": "(?s)CIFAR's Python format.*np.savez",
    "idx": "(?s)an IDX file.*np.save",
    "records_in_two_folders": "monet_tfrec, photo_tfrec",
}


def cases(kind):
    return sorted(name for name, case in CASES.items() if case["kind"] == kind)


@pytest.mark.parametrize("name", cases("images"))
def test_images(name):
    case = CASES[name]
    data = samples.data_config(
        case["source"], pixel_range=case.get("pixel_range", ""), **case.get("keys", {})
    )
    if name in REFUSED:
        assert "refusal" in case["otherwise"]
        with pytest.raises(UserError, match=REFUSED[name]):
            sources.open_training_source(data)
        return
    try:
        source = sources.open_training_source(data)
    except UserError as refusal:
        assert all(re.search(words, str(refusal)) for words in case["refusal_words"])
        return
    assert len(source) == case["examples"]
    assert list(source.class_names) == case["classes"]
    if case["classes"]:
        assert np.bincount(source.labels).tolist() == case["class_counts"]
    if "eval_examples" in case:
        held_out = sources.open_evaluation_source(data)
        assert (len(held_out), held_out.class_names) == (case["eval_examples"], source.class_names)
    images = samples.all_images(source, Preprocess(32, 3))
    if "mean" in case:
        assert images.mean() == pytest.approx(case["mean"], abs=2)
    if "reference" in case:
        reference = np.asarray(Image.open(case["reference"]).convert("RGB"), float)
        assert np.abs(images[0] - reference).mean() < 8  # JPEG loses less, and noise far more.


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "pixel_range" in case])
def test_deep_pixels_without_a_range_are_asked_about(name):
    with pytest.raises(UserError, match=r"(?s)from [\d.]+ to [\d.]+.*pixel_range"):
        samples.open_source(CASES[name]["source"])


@pytest.mark.parametrize("name", cases("text"))
def test_texts(name):
    text = tokens.read_text((case := CASES[name])["source"])
    assert (len(text.ids), len(text.vocabulary)) == (case["characters"], case["distinct"])
    assert "".join(text.vocabulary[each] for each in text.ids).startswith(case["starts"])
