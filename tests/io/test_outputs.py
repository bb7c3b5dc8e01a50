"""--out replaces an earlier output and nothing else, and no failure blocks the next try."""

import errno
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import jaxgan
from jaxgan.exports import sample_files
from jaxgan.io import files, outputs
from jaxgan.training.workdir import arrays
from jaxgan.training.workdir.checkpoints import Checkpoints
from jaxgan.training.workdir.manifest import Manifest
from tests import runs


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
    untrained(
        folder / "lstm", runs.tiny_lstm("words.txt", {"model.units": 128}), {"vocabulary": "\nab"}
    )
    (folder / "manifest.txt").symlink_to("lstm/config.json")
    sources = {"data.source": "photos", "data.eval_source": "held.npz"}
    untrained(folder / "gan", runs.tiny_gan(sources), {"class_names": ["a", "b"], "channels": 3})
    return folder


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("model", "out", "words"),
    [
        *[("lstm", out, "is an input") for out in ("words.txt", "hard.txt", "soft.txt")],
        *[("gan", out, "is an input") for out in ("held.npz", "linked.png", "hard.png")],
        ("gan", "alias/cats/0.png", "is an input"),
        ("lstm", "mine.py", "is a config"),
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
    assert "is an input" in capsys.readouterr().err and table.read_text() == "theirs"


def test_an_earlier_output_is_replaced(project, tmp_path):
    (tmp_path / "old.txt").write_text("From an earlier release.")
    for out in (tmp_path / "old.txt", *[project / "lstm/mine.txt", tmp_path / "made.py"] * 2):
        assert runs.run_command("sample", project / "lstm", "--length=3", "--out", out) == 0
        assert len(out.read_text()) <= 4


def test_an_earlier_output_among_the_data_is_replaced_until_it_is_edited_or_named(tmp_path):
    out = tmp_path / "predictions.csv"
    outputs.write_file(out, b"id,label")
    outputs.check_file(out, [str(tmp_path)])
    with pytest.raises(jaxgan.UserError, match="is an input"):
        outputs.check_file(out, [str(out)])
    out.write_text("id,label\n0.png,cat")
    with pytest.raises(jaxgan.UserError, match="is an input"):
        outputs.check_file(out, [str(tmp_path)])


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
            sample_files.write_samples(model, tmp_path / out, sample_files.SampleOptions(count=4))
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
exporting.encode_weights = lambda *_: signal.raise_signal(signal.SIGKILL)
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
    assert sorted(os.listdir(out)) == ["config.json", "model.safetensors"]
    assert runs.run_command("export", project / "lstm", "--out", out) == 2


def test_a_saved_model_that_tensorflow_could_not_load_is_refused(project, tmp_path, capsys):
    out = tmp_path / "out[1]"
    assert runs.run_command("export", project / "lstm", "--out", out, "--format=saved_model") == 2
    assert "bracket" in capsys.readouterr().err and not out.exists()
