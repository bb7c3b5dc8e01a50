"""The files in examples/ do what they say."""

import ast
import logging
import re
import runpy
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
from PIL import Image

import jaxgan
from tests import runs
from tests.tasks.classifier.samples import COLOURS, write_swatches
from tests.training import processes

pytestmark = pytest.mark.lengthy

EXAMPLES = runs.ROOT / "examples"
TWO = {name: COLOURS[name] for name in ("blue", "red")}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    photos = write_swatches(tmp_path_factory.mktemp("photos"), 16, TWO)
    return {"data.source": photos, "data.image_size": 8, "batch_size": 16}


def assert_each_class_has_its_colour(images, labels):
    for label, colour in enumerate(TWO.values()):
        np.testing.assert_allclose(images[labels == label].mean(axis=(0, 1, 2)), colour, atol=40)


@pytest.mark.parametrize(
    ("name", "lines"), [("own_network", 50), ("own_term", 30), ("own_task", 120)]
)
def test_an_example_is_short_and_uses_only_public_names(name, lines):
    text = (EXAMPLES / f"{name}.py").read_text()
    assert len(text.splitlines()) < lines
    assert "from jaxgan" not in text and "import jaxgan." not in text
    attributes = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Attribute)]
    used = {node.attr for node in attributes if getattr(node.value, "id", "") == "jaxgan"}
    assert used <= set(jaxgan.__all__)


def test_the_own_network_learns_and_is_sampled_by_another_process(small, tmp_path):
    def sample(*flags):
        command = [sys.executable, "-m", "jaxgan", "sample", tmp_path / "run", *flags]
        command += ["--out", tmp_path / "drawn.npz"]
        return subprocess.run(command, cwd=runs.ROOT, capture_output=True, text=True)

    settings = {"steps": 400, "model.options.hidden": 32, "eval.features": "none"}
    config = jaxgan.load_config(EXAMPLES / "own_network.py", small | settings)
    jaxgan.train(config, tmp_path / "run", devices=runs.first_devices(1))
    refused = sample()
    assert refused.returncode == 2 and "'mlp'" in refused.stderr and "--code" in refused.stderr
    accepted = sample("--code", EXAMPLES / "own_network.py")
    assert accepted.returncode == 0, accepted.stderr
    assert_each_class_has_its_colour(**np.load(tmp_path / "drawn.npz"))


def test_the_own_loss_is_what_the_players_pay(small, tmp_path):
    jaxgan.import_code(EXAMPLES / "own_network.py")
    settings = {"steps": 60, "log_every": 1, "eval.features": "none", "penalty.r1": 0.0}
    settings |= {"penalty.r2": 0.0, "model.blocks": "mlp", "model.options.hidden": 8}
    config = jaxgan.load_config(EXAMPLES / "own_loss.py", small | settings)
    jaxgan.train(config, tmp_path, devices=runs.first_devices(1))
    rows = [row for row in runs.logged(tmp_path) if "loss/critic" in row]
    for row in rows:  # A mean of squares is at least the square of the mean.
        least = ((row["critic/real_logit"] - 1) ** 2 + row["critic/fake_logit"] ** 2) / 2
        assert row["loss/critic"] >= least - 1e-6 and row["loss/generator"] >= 0
    assert rows[-1]["loss/critic"] < 0.5  # The config's former loss would be near ln 2.


@pytest.fixture(scope="module")
def flow(small):
    return small | {"steps": 200, "checkpoint_every": 100, "log_every": 1, "model.width": 8}


def train_flow(settings, workdir):
    config = jaxgan.load_config(EXAMPLES / "own_task.py", settings)
    jaxgan.train(config, workdir, devices=runs.first_devices(1))
    return workdir


@pytest.fixture(scope="module")
def flow_run(flow, tmp_path_factory):
    return train_flow(flow, tmp_path_factory.mktemp("flow") / "run")


def test_the_own_task_learns_and_samples_from_an_export(flow_run, tmp_path, capsys):
    jaxgan.export(flow_run, tmp_path / "out")
    sample = ["sample", tmp_path / "out", "--code", EXAMPLES / "own_task.py", "--out"]
    assert runs.run_command(*sample, tmp_path / "a.npz") == 0
    assert_each_class_has_its_colour(**np.load(tmp_path / "a.npz"))
    assert runs.run_command(*sample, tmp_path / "a.png", "--classes=red") == 0
    assert Image.open(tmp_path / "a.png").size == (78, 78)
    assert runs.run_command(*sample, tmp_path / "b.png", "--top_k=3") == 2
    assert "has no use for --top_k" in capsys.readouterr().err
    with pytest.raises(jaxgan.UserError, match="FlowModel has no `signature`"):
        jaxgan.export(flow_run, tmp_path / "program", "stablehlo")


def test_the_own_task_resumes_exactly(flow, flow_run, tmp_path):
    shutil.copytree(flow_run, tmp_path / "run")
    shutil.rmtree(tmp_path / "run/checkpoints/200")
    train_flow(flow, tmp_path / "run")
    runs.assert_identical(runs.saved_state(tmp_path / "run"), runs.saved_state(flow_run))


def test_the_own_task_takes_the_same_steps_on_two_processes(flow, flow_run, tmp_path):
    # All of these steps lie in the warm-up, which does not depend on their number.
    flags = [f"--config={EXAMPLES}/own_task.py", f"--workdir={tmp_path}/run"]
    with processes.two_hosts([*flags, *runs.flags(flow | {"steps": 8})]) as hosts:
        for host in hosts:
            host.ends_with(0)
    losses, alone = runs.logged(tmp_path / "run", "loss"), runs.logged(flow_run, "loss")
    assert losses == pytest.approx({step: alone[step] for step in range(1, 9)}, rel=1e-4)
    assert list((tmp_path / "run/samples").glob("*.png"))


def test_the_sweep_compiles_once_and_exports_its_winner(tmp_path, monkeypatch, caplog):
    def load_small(name, changes):
        caplog.clear()  # What is left is from the last run.
        settings = {"steps": 2, "model": {"blocks": "mlp", "options": {"hidden": 4}}}
        settings |= {"eval.samples": 16, "eval.real_samples": 16, "eval.batch_size": 8}
        return load(name, changes | settings | {"batch_size": 8, "data.image_size": 16})

    def train_and_look(*arguments, **options):
        result = train(*arguments, **options, devices=runs.first_devices(1))
        misses.append(re.findall(r"CACHE MISS for '(\w+)'", caplog.text))
        return result

    load, train, misses = jaxgan.load_config, jaxgan.train, []
    jaxgan.import_code(EXAMPLES / "own_network.py")
    monkeypatch.setattr(jaxgan, "load_config", load_small)
    monkeypatch.setattr(jaxgan, "train", train_and_look)
    monkeypatch.chdir(tmp_path)
    cache = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", None)  # As for a user who has set none.
    try:
        with caplog.at_level(logging.DEBUG, "jax._src.compiler"):
            names = runpy.run_path(f"{EXAMPLES}/from_arrays.py", run_name="__main__")
    finally:
        jax.config.update("jax_compilation_cache_dir", cache)
    assert "jit_critic_and_generator" in misses[0] and misses[1:] == [[], []]
    assert len({result.best["score"] for result in names["results"].values()}) == 3
    assert jaxgan.load("runs/sweep/winner").class_names == ["disc", "square"]
    assert Image.open("runs/sweep/curves.png").width == 900
