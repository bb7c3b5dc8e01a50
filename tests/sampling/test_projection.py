"""Finding the latent of a picture."""

import os

import huggingface_hub
import numpy as np
import pytest
from PIL import Image

from jaxgan.display import pictures
from jaxgan.registry import BACKBONE_WEIGHTS
from jaxgan.sampling.projection import pixel_error
from tests import runs


def test_a_model_finds_its_own_sample_and_class_with_no_download(load, icons, capsys, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    model = load(icons)
    own, unrelated = model.render(model.latents([7, 8], "пёс")).images
    pictures.to_pillow(own).save("own.png")
    assert runs.run_command("project", icons, "own.png", "--steps", 100, "--out", "found") == 0
    out, err = capsys.readouterr()
    assert "Class     пёс\nCompared  pixels" in out
    assert "Cannot get timm/resnet18" in err and "Comparing pixels only" in err

    assert (
        runs.run_command("sample", icons, "--latents", "found/latents.npz", "--out", "a.png") == 0
    )
    again = np.asarray(Image.open("a.png"))
    assert pixel_error(again, own) < 0.3 * pixel_error(unrelated, own)
    np.testing.assert_array_equal(Image.open("found/projection.png"), again)
    both = np.asarray(Image.open("found/side_by_side.png"))
    np.testing.assert_array_equal([both[:, :16], both[:, -16:]], [own, again])


def test_so_does_the_perceptual_loss(load, grey):
    if not (cache := os.environ.get("JAXGAN_TEST_WEIGHTS")):
        pytest.skip("needs timm's weights; JAXGAN_TEST_WEIGHTS names a Hugging Face cache of them")
    weights = huggingface_hub.hf_hub_download(
        BACKBONE_WEIGHTS["resnet18"], "model.safetensors", cache_dir=cache, local_files_only=True
    )
    model = load(grey)
    own, unrelated = model.render(model.latents([7, 8])).images
    found = model.project(own, steps=60, weights=weights)
    assert found.features == "resnet18"
    assert found.error < 0.3 * pixel_error(unrelated, own)


def test_a_photo_is_fitted_as_in_training_and_stays_in_its_class(load, icons):
    photo = np.zeros((48, 96, 3), np.uint8)
    photo[:, 24:72] = 250, 10, 10
    found = load(icons).project(photo, "鳥", steps=3, features="pixels")
    np.testing.assert_array_equal(found.target, np.full((24, 16, 4), (250, 10, 10, 255)))
    assert found.latents.labels.tolist() == [2]


def test_colours_under_transparency_do_not_count():
    black, white = np.zeros((2, 4, 4, 4), np.uint8)
    white[..., :3] = 255
    assert pixel_error(black, white) == 0
    assert pixel_error(black[..., :3], white[..., :3]) == 255


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("missing.png --out new", "There is no file missing.png"),
        ("notes.txt --out new", "notes.txt is damaged, or is none of"),
        ("photo.png --out .", "is not empty"),
        ("photo.png --out new --classes hat", "no class 'hat'"),
        ("photo.png --out new --steps 0", "--steps is 0"),
        ("photo.png --out new --weights missing.safetensors", "There are no weights at"),
    ],
)
def test_mistakes(load, icons, tmp_path, capsys, flags, words):
    Image.new("RGB", (8, 8)).save("photo.png")
    (tmp_path / "notes.txt").write_text("A red dress, please.")
    assert runs.run_command("project", icons, *flags.split()) == 2
    assert words in capsys.readouterr().err
    assert not (tmp_path / "new").exists()
