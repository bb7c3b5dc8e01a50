"""An export's card says what it is and where it comes from, and its lines run."""

import re
import shlex
import shutil
import sys
import textwrap

import pytest
import tensorflow as tf
from PIL import Image

import jaxgan
from jaxgan.training.workdir import origins
from jaxgan.training.workdir.manifest import Manifest
from tests import runs
from tests.exports.conftest import NAMES
from tests.tasks.gan import golden


def blocks(folder):
    found = re.findall(r"(?:^    .*\n)+", (folder / "README.md").read_text(), re.MULTILINE)
    return list(map(textwrap.dedent, found))


def run_its_lines(folder, monkeypatch):
    """Returns the output of the lines of Python."""
    monkeypatch.chdir(folder)
    *_, command, code = blocks(folder)
    assert runs.run_command(*shlex.split(command)[1:]) == 0
    exec(code, names := {})
    return names["output"]


def test_a_gan_s_card_has_samples_and_keeps_names_as_text(litert_export, monkeypatch):
    folder, model = litert_export("residual")
    assert blocks(folder)[0].splitlines() == [f"{n} {name}" for n, name in enumerate(NAMES)]
    assert Image.open(folder / "samples.png").size == (8 * 66 - 2, 2 * 66 - 2)
    # TensorFlow has the same interpreter, and is installed already.
    monkeypatch.setitem(sys.modules, "ai_edge_litert", tf)
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", tf.lite)
    assert run_its_lines(folder, monkeypatch).shape == (1, *model.task.image_shape)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_card_has_its_step_s_scores(tmp_path, monkeypatch):
    config = runs.tiny_lstm(runs.write_text(tmp_path / "words.txt"), {"steps": 2})
    best = jaxgan.train(config, tmp_path / "run").best
    folder = jaxgan.export(tmp_path / "run", tmp_path / "out", "stablehlo")
    card = (folder / "README.md").read_text()
    assert f"eval/loss {best['score']:.4g}" in card and "from random weights" in card
    assert run_its_lines(folder, monkeypatch).shape[:2] == (1, 1)


def test_an_import_s_licence_follows_its_weights_through_exports(tmp_path):
    weights = golden.FOLDER / "translation/compact_x4.pth"
    assert runs.run_command("import-torch", weights, "--out", tmp_path / "a") == 0
    jaxgan.export(tmp_path / "a", tmp_path / "b")
    shutil.rmtree(tmp_path / "a")
    card = jaxgan.export(tmp_path / "b", tmp_path / "c", "torch") / "README.md"
    assert "a file of PyTorch weights" in card.read_text()
    tuned = jaxgan.load_config("upscale.py", {"warm_start": str(tmp_path / "b")})
    assert origins.of(Manifest(tuned, {})) == [origins.TORCH]


@pytest.mark.parametrize(
    ("weights", "wanted"),
    [("imagenet", ["timm/resnet18.a1_in1k"]), ("/home/me/own", [origins.UNKNOWN])],
)
def test_only_public_weights_are_named(weights, wanted):
    config = jaxgan.load_config("classifier.py:quick", {"model.weights": weights})
    assert origins.of(Manifest(config, {})) == wanted
