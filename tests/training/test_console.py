"""What a command says, and how it ends when a signal or a full disk cuts it short."""

import errno
import logging
import os
import signal
import subprocess
import sys
import time

import hypothesis
import pytest
from hypothesis import strategies

from jaxgan.cli.subcommands import export
from jaxgan.display import printable, progress
from jaxgan.errors import Diverged, Unavailable
from jaxgan.io import files
from jaxgan.tasks.language.task import LanguageTask
from tests import runs

DEAF_LIBRARY = """
import signal
try:
    signal.raise_signal(signal.SIGINT)
except BaseException:
    pass
"""


@pytest.fixture
def run_as_command(monkeypatch):
    def run(function):
        monkeypatch.setattr(export, "run", lambda args: function())
        return runs.run_command("export", "model", "--out=folder")

    return run


def fail(error):
    raise error


def test_a_run_begins_with_its_data_its_reference_and_its_weights(
    train, unbroken, tmp_path, caplog, monkeypatch
):
    def opening(name, settings):
        caplog.clear()
        with caplog.at_level(logging.INFO, "jaxgan"):
            train(tmp_path / name, {"steps": 1} | settings)
        return [each.getMessage() for each in caplog.records if "announce" in each.name][:3]

    data, reference, weights = opening("new", {})
    assert data.startswith("Training on") and "characters" in data
    assert reference.startswith("Scoring eval/loss against")
    assert weights == "Starting afresh, from random weights."
    assert opening("new", {})[2] == "Resuming at step 1."
    monkeypatch.setattr(LanguageTask, "describe_data", lambda task: "a\nb\x1b")
    data, _, weights = opening("warm", {"warm_start": str(unbroken)})
    assert data == r"Training on a\nb\x1b." and f"from the weights of {unbroken}" in weights


@hypothesis.given(strategies.text(strategies.characters(max_codepoint=0xA0)))
def test_no_control_character_is_left_in_a_name(name):
    assert printable.name(name.replace("\xa0", "")).isprintable()


def test_results_and_notices_are_escaped(run_as_command, capsys):
    def say():
        sys.stdout.write("été\x1b]0;x\x07\n\udcff\n")
        logging.getLogger("jaxgan").info("a\rb")

    assert run_as_command(say) == 0
    assert capsys.readouterr() == ("été\\x1b]0;x\\x07\n\\udcff\n", "a\\rb\n")


def test_without_a_terminal_progress_is_a_few_plain_lines(caplog, capsys):
    with caplog.at_level(logging.INFO, "jaxgan"):
        bar = progress.progress_bar("Packing", 1000, "image")
    bar._time = lambda: bar.start_t + bar.n * 3.6  # An hour in all.
    with bar:
        for _ in range(1000):
            bar.update()
    lines = capsys.readouterr().err.split("\n")
    assert lines[0] == "Packing: 9 of 1,000 after 00:32" and len(lines) == 7


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [
        (Diverged("It failed."), 3, "It failed."),
        (Unavailable("Later."), 75, "Later."),
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), 2, "The disk is full"),
        (RuntimeError(f"a.tfrecord; {os.strerror(errno.ENOSPC)}"), 2, "The disk is full"),
        (KeyError("A bug."), 1, "Traceback"),
    ],
)
def test_exit_statuses(run_as_command, capsys, error, status, words):
    assert run_as_command(lambda: fail(error)) == status
    said = capsys.readouterr().err
    assert words in said and ("Traceback" in said) == (status == 1)


def test_ctrl_c_in_an_import_is_not_swallowed(run_as_command, tmp_path, monkeypatch):
    (tmp_path / "deaf_library.py").write_text(DEAF_LIBRARY)
    monkeypatch.syspath_prepend(tmp_path)
    finished = []
    assert (
        run_as_command(lambda: finished.append([__import__("deaf_library"), time.sleep(9)])) == 130
    )
    assert not finished


def test_ctrl_c_in_a_finaliser_is_not_swallowed(run_as_command):
    class Garbage:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    finished = []
    assert run_as_command(lambda: finished.append([Garbage() is None, time.sleep(9)])) == 130
    assert not finished


def test_sigterm_removes_a_partial_output(run_as_command, tmp_path):
    def write():
        with files.atomic_write(tmp_path / "out") as scratch:
            scratch.write_text("half")
            signal.raise_signal(signal.SIGTERM)

    handler = signal.getsignal(signal.SIGTERM)
    assert run_as_command(write) == 75
    assert not any(tmp_path.iterdir()) and signal.getsignal(signal.SIGTERM) == handler


def test_importing_changes_nothing_until_initialize():
    code = """
import os, warnings
before = dict(os.environ)
import jaxgan.cli.commands, jaxgan.data.images.decoding
assert dict(os.environ) == before and "bomb" not in str(warnings.filters).lower()
from jaxgan import environment
environment._DEBIAN_CERTIFICATES = "/nowhere"
environment.initialize()
assert os.environ["GCS_READ_CACHE_BLOCK_SIZE_MB"] and os.path.exists(os.environ["CURL_CA_BUNDLE"])
"""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("GCS_", "CURL_"))}
    subprocess.run([sys.executable, "-c", code], check=True, env=kept, cwd=runs.ROOT)
