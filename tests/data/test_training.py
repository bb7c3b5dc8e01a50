"""What a run records of its images."""

import json
import shutil

import pytest

import jaxgan
from jaxgan.cli import commands
from jaxgan.metrics.generative.scorer import Scorer
from tests import runs
from tests.data import samples

pytestmark = [pytest.mark.lengthy, pytest.mark.usefixtures("one_device")]

SMALL = runs.LEAN | {"steps": 1, "eval.features": "swd", "data.eval_source": ""}


def train(source, workdir, overrides=None):
    config = runs.tiny_gan(SMALL | {"data.source": str(source)} | (overrides or {}))
    jaxgan.train(config, workdir, devices=runs.first_devices(1))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    train(samples.write_folder(folder / "photos", 40), folder / "run")
    return folder


def test_a_resume_notices_any_replaced_photo_and_takes_a_copy(trained, tmp_path, capsys):
    photos = shutil.copytree(trained / "photos", tmp_path / "photos", copy_function=shutil.copy)
    flags = runs.flags(runs.TINY_GAN | SMALL | {"data.source": photos})
    check = ["train", "--config=sagan.py:quick", f"--workdir={trained}/run", "--check", *flags]
    assert runs.run_command(*check) == 0
    for photo in sorted(photos.rglob("*.png"))[:5]:  # The third is not in the fingerprint.
        before = photo.read_bytes()
        photo.write_bytes(samples.png(200))
        assert runs.run_command(*check) == 2
        assert "--allow_changes" in capsys.readouterr().err
        photo.write_bytes(before)


def test_a_new_machine_finds_the_real_statistics_in_the_workdir(trained, tmp_path, monkeypatch):
    workdir = shutil.copytree(trained / "run", tmp_path / "run")
    monkeypatch.setenv("JAXGAN_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(Scorer, "_read", lambda *_: pytest.fail("measured the real images again"))
    train(trained / "photos", workdir, {"steps": 2})
    assert list(runs.logged(workdir, "eval/real_samples")) == [1, 2]


def test_a_run_on_a_pack_has_its_resize_and_its_held_out_split(tmp_path, caplog):
    for split, count in (("train", 40), ("val", 34)):
        samples.write_folder(tmp_path / "photos" / split, count)
    commands.main(["pack", f"{tmp_path}/photos", f"--out={tmp_path}/pack", "--image_size=32"])
    train(tmp_path / "pack", tmp_path / "run", {"data.resize": "tfgan", "eval.real_samples": 0})
    scores = {key: value for row in runs.logged(tmp_path / "run") for key, value in row.items()}
    assert (scores["eval/real_split"], scores["eval/real_samples"]) == ("val", 34)
    assert scores["eval/preprocess"]["resize"] == "antialias"
    stored = json.loads((tmp_path / "run/config.json").read_text())
    assert stored["data"]["packed_resize"] == "antialias"
    assert "was packed with the antialias resize" in caplog.text
