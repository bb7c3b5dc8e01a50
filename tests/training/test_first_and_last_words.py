"""A run shows a picture at once, and ends with a verdict."""

import numpy as np
import pytest

import jaxgan
from tests import runs

pytestmark = pytest.mark.usefixtures("one_device")


def test_a_run_draws_early_and_says_how_it_compares(tmp_path, capsys):
    periods = dict.fromkeys(("sample_every", "eval_every", "checkpoint_every", "log_every"), 1000)
    config = runs.tiny_gan(runs.LEAN | periods | {"steps": 10, "eval.features": "swd"})
    jaxgan.train(config, tmp_path)
    said = capsys.readouterr().err
    assert f"Pictures go to {tmp_path}/samples, from step 4 on." in said
    assert sorted(x.name[-6:-4] for x in (tmp_path / "samples").iterdir()) == ["04", "10"]
    assert list(runs.logged(tmp_path, "health/variety")) == [10]
    assert max(len(line) for line in said.splitlines() if "steps/s" in line) <= 100
    found = jaxgan.evaluate(tmp_path)
    assert said.rstrip().endswith(found["verdict"]) and "It does not copy" in found["verdict"]
    assert 4 * found["eval/swd_of_real"] < found["eval/swd_of_noise"]


def test_noise_scores_as_noise_does_and_copies_are_called_copies():
    rng = np.random.default_rng(0)
    real = rng.integers(256, size=(60, 4, 4, 3), dtype=np.uint8).repeat(4, 1).repeat(4, 2)
    noise = rng.integers(256, size=(60, 16, 16, 3), dtype=np.uint8)
    found = jaxgan.evaluate(noise, real, features="swd")
    assert found["eval/swd"] == pytest.approx(found["eval/swd_of_noise"], rel=0.1)
    assert 0 < found["eval/swd_of_real"] < found["eval/swd"] / 2
    assert "copy the data" in jaxgan.evaluate(real[:40], real, features="swd")["verdict"]
