"""--out replaces an earlier output and nothing else, and no failure blocks the next try."""

import contextlib
import errno
import os
import pathlib
import signal
import subprocess
import sys
import tempfile

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st
from PIL import Image

import jaxgan
from jaxgan.cli.samples import sample_files
from jaxgan.cli.samples.sample_options import SampleOptions
from jaxgan.io import files, outputs
from jaxgan.training.workdir import arrays
from jaxgan.training.workdir.checkpoints import Checkpoints
from jaxgan.training.workdir.manifest import Manifest
from tests import runs
from tests.data.samples import write_files


def untrained(workdir, config, facts):
    manifest = Manifest(config, facts)
    task = manifest.task(runs.first_devices(1))
    shapes = arrays.flatten({task.inference_player: task.state_shapes[task.inference_player]})
    with Checkpoints(files.absolute(workdir), keep=1) as checkpoints:
        checkpoints.save(1, {name: np.ones(s.shape, s.dtype) for name, s in shapes.items()})
    manifest.write(files.absolute(workdir))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Runs that name their sources by relative paths, and some other ways to reach those."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "photos/cats").mkdir(parents=True)
    for name in ("photos/cats/0.png", "linked.png"):
        Image.new("RGB", (32, 32), "red").save(folder / name)
    (folder / "photos/cats/1.png").symlink_to(folder / "linked.png")
    for name in ("words.txt", "photos/labels.csv", "held.npz", "mine.py"):
        (folder / name).write_text("theirs")
    os.link(folder / "words.txt", folder / "hard.txt")
    os.link(folder / "photos/cats/0.png", folder / "hard.png")
    (folder / "soft.txt").symlink_to("words.txt")
    (folder / "alias").symlink_to("photos")
    os.mkfifo(folder / "pipe")
    lstm = runs.tiny_lstm("words.txt", {"model.units": 128})
    (folder / "manifest.txt").symlink_to("lstm/config.json")
    sources = {"data.source": "photos", "data.eval_source": "held.npz"}
    with contextlib.chdir(folder):
        untrained("lstm", lstm, {"vocabulary": "\nab"})
        untrained("gan", runs.tiny_gan(sources), {"class_names": ["a", "b"], "channels": 3})
    return folder


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("model", "out", "words"),
    [
        *[("lstm", out, "is an input") for out in ("words.txt", "hard.txt", "soft.txt")],
        *[("gan", out, "is an input") for out in ("held.npz", "linked.png", "hard.png")],
        *[("gan", out, "is inside the source") for out in ("alias/cats/0.png", "photos/grid.png")],
        ("gan", "photos/generated", "is inside the source"),
        ("lstm", "mine.py", "add --overwrite"),
        ("gan", "mine.py/a.gif", "Cannot write mine.py/a.gif"),
        ("gan", "mine.py/folder", "Cannot write mine.py/folder"),
        ("lstm", "photos", "is a folder"),
        ("lstm", "pipe", "is a device or a pipe"),
        *[
            ("lstm", out, "is a part of the run")
            for out in ("lstm/config.json", "gan/metrics.jsonl", "manifest.txt")
        ],
        *[
            ("gan", out, "is a part of the run")
            for out in ("gan/samples/samples_0000100.png", "gan/checkpoints/2", "gan/best")
        ],
    ],
)
def test_sample_leaves_inputs_and_runs_alone(project, monkeypatch, capsys, model, out, words):
    before = contents(project)
    monkeypatch.chdir(project)
    assert runs.run_command("sample", model, "--out", out) == 2
    assert words in capsys.readouterr().err
    assert contents(project) == before


def test_a_relative_source_is_guarded_from_any_folder(project, capsys):
    assert runs.run_command("sample", project / "lstm", "--out", project / "words.txt") == 2
    assert "is an input" in capsys.readouterr().err


def test_a_device_is_refused():
    for name in (os.devnull, "/dev/stdout"):
        with pytest.raises(jaxgan.UserError, match="is a device or a pipe"):
            outputs.check_file(name)


def test_predict_leaves_the_source_s_table_alone(project, tmp_path, capsys):
    config = jaxgan.load_config("classifier.py:quick", {"data.image_size": 32})
    facts = {"class_names": ["a", "b"], "multi_label": False, "channels": 3, "examples": 2}
    untrained(tmp_path, config, facts)
    table = project / "photos/labels.csv"
    assert runs.run_command("predict", tmp_path, project / "photos", "--out", table) == 2
    assert "is inside the source" in capsys.readouterr().err and table.read_text() == "theirs"


def test_an_earlier_output_is_replaced_and_another_file_only_on_request(project, tmp_path):
    def sample(out, *flags):
        return runs.run_command("sample", project / "lstm", "--length=3", "--out", out, *flags)

    for out in [project / "lstm/mine.txt", tmp_path / "made.py"] * 2:
        assert sample(out) == 0 and len(out.read_text()) <= 4
    out.write_text("Three years of work.")
    assert sample(out) == 2 and out.read_text() == "Three years of work."
    assert sample(out, "--overwrite") == 0 and len(out.read_text()) <= 4
    assert sample(project / "words.txt", "--overwrite") == 2


def test_every_command_keeps_out_of_the_source(project, capsys):
    before, photos = contents(project), project / "photos"
    for command in (
        ["export", project / "gan", "--out", photos / "export"],
        ["project", project / "gan", project / "linked.png", "--out", photos / "found"],
        ["inspect", photos, "--overwrite", "--out", photos / "preview.png"],
        ["pack", photos, "--image_size=8", "--out", photos / "pack"],
        ["show", project / "gan", "--out", photos / "curves.png"],
    ):
        assert runs.run_command(*command) == 2
        assert "is inside the source" in capsys.readouterr().err, command
    assert contents(project) == before


PLACES = ["data/a", "data/new", "data/deep/new", "link/new", "theirs", "new", "deep/new", "datax"]


@hypothesis.given(st.lists(st.tuples(st.sampled_from(PLACES), st.booleans()), max_size=8))
def test_no_history_of_outputs_touches_a_source_or_unasked_a_strangers_file(attempts):
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_files(pathlib.Path(), {"data/a": b"theirs", "theirs": b"theirs"})
        os.symlink("data", "link")
        source, given_up = contents(pathlib.Path("data")), False
        for place, overwrite in attempts:
            given_up |= overwrite and place == "theirs"
            is_free = (
                "data/" not in place and "link" not in place and (place != "theirs" or given_up)
            )
            with contextlib.nullcontext() if is_free else pytest.raises(jaxgan.UserError):
                outputs.check_file(place, ["data"], overwrite)
                outputs.write_file(place, b"ours")
            assert contents(pathlib.Path("data")) == source
            assert pathlib.Path("theirs").read_bytes() == (b"ours" if given_up else b"theirs")


def test_the_next_try_removes_what_a_killed_command_left(project, tmp_path):
    killed = files.atomic_write(tmp_path / "many[1].txt")
    killed.__enter__().write_text("half")
    assert runs.run_command("sample", project / "lstm", "--out", tmp_path / "many[1].txt") == 0
    assert os.listdir(tmp_path) == ["many[1].txt"]


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "Full", "a.png")])
def test_a_failed_sample_leaves_nothing(project, tmp_path, monkeypatch, fault):
    model = jaxgan.load(project / "gan", devices=runs.first_devices(1))
    stream = model.stream

    def fails_after_a_batch(*args, **options):
        yield next(stream(*args, **options))
        raise fault

    monkeypatch.setattr(model, "stream", fails_after_a_batch)
    (tmp_path / "mine/.git").mkdir(parents=True)
    before = contents(tmp_path)
    for out in ("new", "mine", "many.npz"):
        with pytest.raises(type(fault)):
            sample_files.write_samples(model, tmp_path / out, SampleOptions(count=4))
    assert contents(tmp_path) == before


# Exports to a disk that is nearly full, and is then killed between a SavedModel and its config.
FAULTY_EXPORT = """
import os, resource, signal, sys
from jaxgan.exports import exporting
from tests import runs
model, out = sys.argv[1:]
export = lambda kind: runs.run_command("export", model, "--out", out, "--format", kind)
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, resource.RLIM_INFINITY))
for kind in ("safetensors", "saved_model"):
    print(export(kind), os.path.exists(out), flush=True)
resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
exporting.weights_file.write = lambda *_: signal.raise_signal(signal.SIGKILL)
export("saved_model")
"""


def test_a_full_disk_or_a_kill_never_blocks_the_next_export(project, tmp_path, capsys):
    out = tmp_path / "out"
    command = [sys.executable, "-c", FAULTY_EXPORT, project / "lstm", out]
    environment = os.environ | runs.NO_CACHES | {"XLA_FLAGS": ""}
    ended = subprocess.run(command, cwd=runs.ROOT, env=environment, capture_output=True, text=True)
    assert ended.stdout == "2 False\n2 False\n" and "Traceback" not in ended.stderr, ended.stderr
    assert ended.stderr.count("Error: ") == 2
    assert ended.returncode == -signal.SIGKILL and (out / "saved_model.pb").exists()

    (out / "notes.txt").write_text("mine")
    assert runs.run_command("export", project / "lstm", "--out", out) == 2
    assert "is not empty" in capsys.readouterr().err
    (out / "notes.txt").unlink()
    assert runs.run_command("export", project / "lstm", "--out", out) == 0
    assert sorted(os.listdir(out)) == ["README.md", "config.json", "model.safetensors"]
    assert runs.run_command("export", project / "lstm", "--out", out) == 2


def test_a_saved_model_that_tensorflow_could_not_load_is_refused(project, tmp_path, capsys):
    out = tmp_path / "out[1]"
    assert runs.run_command("export", project / "lstm", "--out", out, "--format=saved_model") == 2
    assert "bracket" in capsys.readouterr().err and not out.exists()
