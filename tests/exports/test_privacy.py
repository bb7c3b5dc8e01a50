"""What is exported holds nothing private."""

import json
import os
import pathlib

import hypothesis
import pytest
from hypothesis import strategies as st

import jaxgan
from jaxgan.settings import loading, paths
from tests import runs

SECRET = "jane.doe"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp(SECRET)
    text = runs.write_text(folder / "words.txt")
    jaxgan.train(runs.tiny_lstm(text, {"steps": 2, "best_weights_only": True}), folder / "run")
    return folder / "run"


def leaks(folder):
    secrets = [SECRET.encode(), os.fsencode(runs.ROOT), b"site-packages"]
    files = [path for path in pathlib.Path(folder).rglob("*") if path.is_file()]
    assert files
    return [(path.name, each) for path in files for each in secrets if each in path.read_bytes()]


@pytest.mark.parametrize("kind", ["safetensors", "stablehlo", "saved_model"])
def test_no_file_of_an_export_holds_a_path(run, tmp_path, kind):
    assert leaks(jaxgan.export(run, tmp_path / "out", kind)) == []


def test_nor_does_a_best_folder_of_weights_which_its_run_can_still_score(run):
    assert leaks(run / "best") == []
    assert jaxgan.evaluate(run / "best")["step"] == 2


def test_an_export_is_scored_on_a_named_source(run, tmp_path):
    out = jaxgan.export(run, tmp_path / "out")
    with pytest.raises(jaxgan.UserError, match="does not keep its run's config.data.source"):
        jaxgan.evaluate(out)
    assert jaxgan.evaluate(out, run.with_name("words.txt"))["eval/loss"] > 0


PRIVATE = ["/home/{}/photos", "~/{}", "../{}", "gs://{}/a", "https://host/a?token={}", "/a,/{}"]
PATH_KEYS = [
    key
    for key in loading.flatten(jaxgan.default_config("gan"))
    if key.endswith(("source", "_dir", "_file", "weights", "warm_start"))
]


@hypothesis.given(
    st.dictionaries(st.sampled_from(PATH_KEYS), st.sampled_from([*PRIVATE, "{}", "{}/model"])),
    st.sampled_from(PRIVATE),
)
def test_no_setting_gives_a_place_or_a_token_away(named, option):
    config = jaxgan.default_config("gan")
    for key, value in named.items():
        loading.override(config, key, value.format(SECRET))
    config.model.options = {"files": [option.format(SECRET)], "hub_token": SECRET, "act": "relu"}
    public = paths.public(config.to_dict())
    assert SECRET not in json.dumps(public)
    assert public["model"]["options"]["act"] == "relu"


def test_public_names_stay():
    settings = {
        "data": {"source": "tfds:imagenet2012"},
        "eval": {"weights": "facebook/dinov2-small"},
    }
    settings |= {"class_names": ["T-shirt/top", "/b/"], "model": {"weights": "imagenet"}}
    assert paths.public(settings) == settings
