"""StyleGAN2's seeds, truncation and mixing, against what NVIDIA's code drew."""

import numpy as np
import pytest
from PIL import Image

import jaxgan
from jaxgan.sampling.projection import pixel_error
from tests import runs
from tests.sampling.test_seeds import read, sample

GOLDEN = runs.ROOT / "tests/golden"


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imported")
    for name in ("classes", "plain"):
        snapshot = GOLDEN / f"stylegan2_{name}.pkl"
        assert runs.run_command("import-stylegan", snapshot, "--out", folder / name) == 0
    return folder


@pytest.fixture
def golden():
    with np.load(GOLDEN / "stylegan2_classes.npz") as file:
        return dict(file)


def assert_same_as_nvidias(images, floats):
    """A pixel may differ only where the floats' tolerance spans the step between two bytes."""
    low, high = (np.clip(127.5 * (floats + e) + 128, 0, 255).astype(int) for e in (-2e-5, 2e-5))
    assert np.shape(images) == floats.shape
    assert np.all((low <= images) & (images <= high))


@pytest.mark.parametrize("name", ["classes", "plain"])
def test_a_seed_gives_nvidias_picture(load, imported, name):
    sample(imported / name, "out", "--seeds", "85,265", "--classes", 0)
    images = [read("out/seed0085.png"), read("out/seed0265.png")]
    wanted = np.load(GOLDEN / f"stylegan2_{name}.npz")["ema/images_seeds_85_265"]
    assert_same_as_nvidias(images, wanted)


def test_psi_truncates_as_nvidia_does(load, imported, golden):
    np.savez("z.npz", z=golden["in/z"], labels=golden["in/labels"])
    sample(imported / "classes", "out.npz", "--latents", "z.npz", "--psi", 0.7)
    assert_same_as_nvidias(np.load("out.npz")["images"], golden["ema/images_psi_0.7"])


@pytest.mark.parametrize("flags", [("--seeds", "1-4"), ("--count", 4)])
def test_at_psi_zero_every_picture_is_the_average(load, imported, flags):
    images = np.load(sample(imported / "classes", "out.npz", "--psi", 0, *flags))["images"]
    assert len(images) == 4 and len(np.unique(images, axis=0)) == 1


def test_styles_mix_as_nvidias_do(load, imported, golden):
    model = load(imported / "classes")
    latents = jaxgan.Latents(golden["in/z"], golden["in/labels"])
    table = model.render(model.mix(latents, latents, "3-7")).images.reshape(4, 4, 32, 32, 3)
    assert_same_as_nvidias(table[range(4), [3, 0, 1, 2]], golden["ema/images_mixed"])


def test_a_table_of_mixtures_has_their_seeds_along_its_edges(load, imported):
    model, psi = imported / "classes", ("--psi", 0.7)
    table = read(sample(model, "table.png", "--seeds", "1,2", "--mix", "10-12", *psi))
    sample(model, "each", "--seeds", "2,12", *psi)
    sample(model, "mixed", "--seeds", 2, "--mix", 12, "--mix_slots", "4-7", *psi)
    assert table.shape == (3 * 34 - 2, 4 * 34 - 2, 3)
    np.testing.assert_array_equal(table[-32:, :32], read("each/seed0002.png"))
    np.testing.assert_array_equal(table[:32, -32:], read("each/seed0012.png"))
    np.testing.assert_array_equal(table[-32:, -32:], read("mixed/seed0002_mix_seed0012.png"))
    text = Image.open("mixed/seed0002_mix_seed0012.png").text
    assert text.items() >= {"seed": "2", "mix_seed": "12", "psi": "0.7"}.items()


def test_a_morph_goes_through_the_styles(load, imported):
    model = load(imported / "classes")
    stops = model.styles(model.latents([1, 2]))
    frames = list(model.morph(stops, seconds=4, fps=1, psi=0.7))
    halfway = jaxgan.Latents(stops.values.mean(axis=0, keepdims=True), stops.labels[:1])
    np.testing.assert_allclose(frames[1], model.render(halfway, psi=0.7).images[0], atol=1)


def test_a_projection_finds_its_own_sample_and_morphs_like_a_seed(load, imported):
    workdir, flags = imported / "classes", ("--steps", 100, "--features", "pixels")
    own = read(sample(workdir, "own.png", "--seeds", 7, "--classes", 1))
    unrelated = read(sample(workdir, "other.png", "--seeds", 8, "--classes", 1))
    assert runs.run_command("project", workdir, "own.png", *flags, "--out", "found") == 0
    assert np.load("found/latents.npz")["w"].shape == (1, 8, 16)
    sample(workdir, "frames", "--latents", "found", "--seeds", 8, "--classes", 1, "--fps", 1)
    assert pixel_error(read("frames/frame00000.png"), own) < 0.3 * pixel_error(unrelated, own)
    np.testing.assert_allclose(read("frames/frame00002.png"), unrelated, atol=1)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--seeds 1 --mix 2 --mix_slots 3-8", "from 0 to 7"),
        ("--seeds 0-999 --mix 0-999", "1,000,000 mixtures"),
        ("--seeds 1 --psi nan", "--psi is nan"),
        ("--latents w.npz --classes 2", "whose class cannot change"),
    ],
)
def test_mistakes(load, imported, capsys, flags, words):
    np.savez("w.npz", w=np.zeros((1, 8, 16)), labels=[1])
    assert runs.run_command("sample", imported / "classes", "--out", "x.npz", *flags.split()) == 2
    assert words in capsys.readouterr().err
