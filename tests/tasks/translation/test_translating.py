"""Translating pictures of any size, with the original CycleGAN's generator."""

import zipfile

import numpy as np
import pytest
from PIL import Image

import jaxgan
from jaxgan.cli.samples import translations
from jaxgan.data.sources import open_source
from jaxgan.tasks.translation import tiling
from tests import runs
from tests.tasks.translation.samples import blobs, write
from tests.tasks.translation.test_parity import GOLDEN


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    out = tmp_path_factory.mktemp("imported") / "model"
    assert runs.run_command("import-torch", GOLDEN / "cyclegan_G.pth", "--out", out) == 0
    return out


def test_tiles_give_the_whole_pictures_result_under_instance_norm(imported):
    model = jaxgan.load(imported, devices=runs.first_devices(2))
    picture = blobs(0, 21, 290) // np.linspace(1, 4, 290).astype(np.uint8)[:, None]
    (whole,), (tiled,) = (model.translate([picture], tile=side) for side in (512, 32))
    assert whole.shape == picture.shape and abs(whole.astype(int) - tiled).max() <= 1


@pytest.mark.parametrize("seed", range(20))
def test_the_tiles_cover_each_pixel_once_with_its_halo(seed):
    side, tile, halo = np.random.default_rng(seed).integers(1, (300, 40, 30)) * 4
    covered = []
    for window, kept in tiling._spans(side, tile, halo):
        own = range(side)[window][kept]
        assert window.start <= max(own[0] - halo, 0) and min(own[-1] + halo, side - 1) < window.stop
        covered += own
    assert covered == list(range(side))


def test_the_command_keeps_sizes_and_names_whatever_else_is_in_the_batch(
    imported, tmp_path, capsys
):
    source = write(tmp_path / "in", [blobs(0, 9, 13), blobs(1, 9, 13)[..., 0], blobs(2, 1, 1)])
    command = ["translate", imported, source]
    assert runs.run_command(*command, "--out", tmp_path / "out") == 0
    sizes = {path.name: Image.open(path).size for path in (tmp_path / "out").iterdir()}
    assert sizes == {"p0.png": (13, 9), "p1.png": (13, 9), "p2.png": (1, 1)}
    assert (
        runs.run_command("translate", imported, source / "p1.png", "--out", tmp_path / "one.png")
        == 0
    )
    assert (tmp_path / "one.png").read_bytes() == (tmp_path / "out/p1.png").read_bytes()
    assert runs.run_command(*command, "--out", tmp_path / "images.zip", "--format", "jpg") == 0
    with zipfile.ZipFile(tmp_path / "images.zip") as archive:
        assert archive.namelist() == ["p0.jpg", "p1.jpg", "p2.jpg"]
        assert Image.open(archive.open("p0.jpg")).format == "JPEG"

    assert runs.run_command(*command, "--out", tmp_path / "out") == 0  # Its own files.
    theirs = write(tmp_path / "theirs", [blobs(5)])
    for flags, words in {
        ("--out", theirs): "--overwrite",
        ("--out", source): "is an input",
        ("--out", source / "out"): "inside the source",
        ("--out", tmp_path / "all.png"): "there are 3",
        ("--out", tmp_path / "back", "--reverse"): "one direction only",
    }.items():
        assert runs.run_command(*command, *flags) == 2
        assert words in capsys.readouterr().err
    np.testing.assert_array_equal(Image.open(theirs / "p0.png"), blobs(5))


def test_no_id_leads_out_of_the_folder(tmp_path, monkeypatch):
    source = open_source(str(write(tmp_path, [blobs(0), blobs(1), blobs(2)])))
    monkeypatch.setattr(source.reader, "id", ["../up.jpg", "/etc/x", "a.b/v1.2"].__getitem__)
    assert translations._names(source, "png") == ["_/up.png", "_/etc/x.png", "a.b/v1.2.png"]


def test_another_network_is_refused_by_its_keys(tmp_path, capsys):
    import safetensors.numpy

    safetensors.numpy.save_file({"fc.weight": np.ones((2, 2))}, file := tmp_path / "x.safetensors")
    assert runs.run_command("import-torch", file, "--out", tmp_path / "model") == 2
    assert "such as fc.weight" in capsys.readouterr().err and not (tmp_path / "model").exists()
