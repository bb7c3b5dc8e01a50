"""Which changes a stored run accepts, and how a misfit is named."""

import json
import logging
import types

import numpy as np
import pytest

import jaxgan
from jaxgan.devices import Devices
from jaxgan.io import files
from jaxgan.training.workdir import differences, resuming
from jaxgan.training.workdir.manifest import Manifest
from tests import runs

FACTS = {"vocabulary": "ab\n"}


def resume(changes, before=None, facts=FACTS, **fields):
    stored = Manifest(runs.tiny_lstm("a.txt", before), FACTS, **fields)
    task = Manifest(runs.tiny_lstm("a.txt", changes), facts).task(runs.first_devices(1))
    resuming.check_changes(files.absolute("run"), stored, task, allowed=False)


def rewrite(folder, change):
    stored = json.loads((folder / "config.json").read_text())
    change(stored)
    (folder / "config.json").write_text(json.dumps(stored))


def test_only_a_run_marked_as_imported_accepts_any_setting():
    resume({"seed": 1}, imported=True)
    with pytest.raises(jaxgan.UserError, match="config.seed: 0 -> 1"):
        resume({"seed": 1})


def test_a_run_imported_before_the_mark_is_recognised(tmp_path):
    for facts, imported in (({"channels": 3}, True), ({"channels": 3, "fingerprint": "a"}, False)):
        Manifest(runs.tiny_gan(), facts).write(files.absolute(tmp_path))
        assert not Manifest.read(files.absolute(tmp_path)).imported
        rewrite(tmp_path, lambda stored: (stored.pop("imported"), stored.update(format_version=1)))
        assert Manifest.read(files.absolute(tmp_path)).imported == imported


def test_free_keys_and_new_facts_need_no_flag():
    resume({"max_hours": 2.0, "best_weights_only": True}, facts=FACTS | {"newer": 1})


def test_a_schedule_that_moves_with_the_steps_is_announced(caplog):
    cosine = {"optimizer.schedule": "cosine"}
    with caplog.at_level(logging.WARNING, "jaxgan"):
        resume({"steps": 20})
        resume(cosine, cosine)
        assert not caplog.text
        resume(cosine | {"steps": 20}, cosine)
    assert "from 12 to 20, which moves the learning rate's schedule" in caplog.text


def test_a_key_that_only_one_side_has_is_a_change():
    old, new = {"a": None, "c": 3}, {"b": 2, "c": 3}
    assert differences.lines(old, new, old | new) == ["  a: None -> not set", "  b: not set -> 2"]


def test_an_unknown_task_is_not_called_damaged(finished):
    rewrite(finished, lambda stored: stored["config"].update(task="mine"))
    with pytest.raises(jaxgan.UserError, match="mine.*not registered") as error:
        jaxgan.load(finished)
    assert "damaged" not in str(error.value)


def test_a_misfit_names_the_setting(train, unbroken, tmp_path, capsys):
    with pytest.raises(jaxgan.UserError, match=r"one:\n  config.model.units: 16 -> 8\nGive"):
        train(tmp_path / "run", {"warm_start": str(unbroken), "model.units": 8})
    assert runs.run_command("evaluate", unbroken, "--config.model.layers=2") == 2
    assert "config.model.layers: 1 -> 2" in capsys.readouterr().err
    assert runs.run_command("export", unbroken, "--out", tmp_path / "out") == 0
    rewrite(tmp_path / "out", lambda stored: stored["config"]["model"].update(units=32))
    with pytest.raises(jaxgan.UserError, match="config.model.units: 16 -> 32"):
        jaxgan.load(tmp_path / "out")


@pytest.mark.parametrize(
    ("platform", "capability", "dtype"),
    [("gpu", "7.5", "float32"), ("gpu", "8.0", "bfloat16"), ("gpu", "12.0", "bfloat16")],
)
def test_auto_precision_is_bfloat16_only_on_a_gpu_that_has_it(platform, capability, dtype):
    device = types.SimpleNamespace(platform=platform, compute_capability=capability)
    devices = Devices(types.SimpleNamespace(devices=np.array([device])))
    assert devices.compute_dtype("auto") == dtype
    assert devices.compute_dtype("bfloat16") == "bfloat16"
