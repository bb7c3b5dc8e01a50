"""Configs, flags and machines: each mistake gets a short error and a status."""

import os
import subprocess
import sys

import pytest

import jaxgan
from tests import runs

QUICK = "--config=configs/sagan.py:quick"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Name a config"),
        (["--config=configs/sagen.py"], "no config file configs/sagen.py. jaxgan has: biggan.py"),
        (["--config=configs/sagan.py:fast"], "no variant :fast. It has: :quick"),
        ([QUICK, "--config.bach_size=8"], "Did you mean config.batch_size"),
        ([QUICK, "--config.width=8"], "mean config.heads.width or config.model.width?"),
        ([QUICK, "--config.steps=many"], "config.steps must be a whole number, not 'many'"),
        ([QUICK, "--config.data.image_size", "100"], "is 104 px, and the next is 96 px"),
        ([QUICK, "--config.optimizer.critic_lr=nan"], "critic_lr is nan, but must be above 0"),
        ([QUICK, "--config.batch_size=30"], "Use 24 or 32"),
        ([QUICK, "--config.data.source=nowhere"], "nowhere"),
        ([QUICK, "--config.data.num_classes=4"], "num_classes"),
        ([QUICK, "--steps=3"], "no flag --steps (did you mean --config.steps?)"),
        ([QUICK, "--use_tpu=true"], "--use_tpu demands a TPU"),
        ([QUICK, "--price_per_hour=-1"], "at least 0"),
        ([QUICK, "--config.data.source=no\x1b[2Jwhere"], r"no\x1b[2Jwhere"),
        ([QUICK, "--num_hosts=2"], "Give all three"),
        ([QUICK, "--workdir=/dev/null/run"], "Choose a --workdir that you can write"),
        (["--config=configs/sagan.py"], "sagan.py:quick"),
    ],
)
def test_mistakes(arguments, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert runs.run_command("train", *arguments) == 2
    out, err = capsys.readouterr()
    assert words in err and len(err.splitlines()) < 10 and not out
    assert not any(tmp_path.iterdir())


def test_a_mistyped_key_in_a_config_file_is_caught(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from jaxgan.settings import gan\n"
        "def get_config():\n"
        "    config = gan.defaults()\n"
        "    config.model.widht = 8\n"
        "    return config\n"
    )
    with pytest.raises(jaxgan.UserError, match=r"Did you mean config\.model\.width"):
        jaxgan.load_config(str(tmp_path / "mine.py"))


def test_the_default_workdir_is_named_after_the_config(text, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command = [
        "train",
        "--config=char_lstm.py",
        *runs.flags(runs.TINY_LSTM | {"data.source": text}),
    ]
    assert runs.run_command(*command, "--check", "--alsologtostderr", "-v", "1") == 0
    assert not any(tmp_path.iterdir())
    assert runs.run_command(*command, "--mode=train", "--price_per_hour=3") == 0
    assert 12 in runs.logged(tmp_path / "runs/char_lstm", "loss")
    said = capsys.readouterr().err
    assert "8 x cpu on 1 host, batch 8 (1 per device), float32" in said
    assert "00:00 left, costing 0.00" in said
    assert runs.run_command(*command, "--check", "--config.seed=1") == 2


def test_help_loads_neither_jax_nor_tensorflow():
    command = [sys.executable, "-X", "importtime", "-m", "jaxgan.main", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True, cwd=runs.ROOT)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "--workdir" in result.stdout and "ml_collections" in imported
    assert not imported & {"jax", "tensorflow"}


def test_tensorflow_loads_without_a_word():
    code = "from jaxgan.cli import console\nwith console.logging_to_stderr(): import tensorflow"
    variables = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, capture_output=True, text=True, env=variables, cwd=runs.ROOT)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(("mode", "wanted"), [("train", None), ("continuous_eval", "false")])
def test_only_a_trainer_takes_most_of_a_gpu(monkeypatch, mode, wanted):
    monkeypatch.setattr(os, "environ", {})
    assert runs.run_command("train", f"--mode={mode}") == 2
    assert os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE") == wanted
