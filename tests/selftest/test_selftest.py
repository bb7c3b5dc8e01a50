"""The self-test passes on a sound machine, and fails where something is made wrong."""

import json

import jax
import numpy as np
import pytest

from jaxgan.devices import Devices
from jaxgan.selftest import checkpoint, checks, layers, run, trials
from jaxgan.training.cluster import chips
from jaxgan.training.workdir.checkpoints import Checkpoints
from tests import runs
from tests.training.processes import FreshTrainer, Trainer, two_hosts

pytestmark = pytest.mark.lengthy

DEADLINE = 900  # Seconds. Only a hang comes near it.


def small_trial(device_count):
    devices = Devices.of(jax.devices()[:device_count])
    return trials.Trial(trials.Size(8, 16, 10, 16, quick=True), devices, "literal", "float32")


def test_two_sound_hosts_pass_without_tensorflow_or_clu(tmp_path):
    arguments = ["selftest", "--json", f"--scratch={tmp_path}"]
    with two_hosts(
        arguments, kind=FreshTrainer, devices=4, module="tests.selftest.without_extras"
    ) as pair:
        assert [host.status(DEADLINE) for host in pair] == [0, 0], [host.log for host in pair]
        lines = "".join(host.log for host in pair).splitlines()
    (report,) = [json.loads(line) for line in lines if line.startswith("{")]
    assert (report["passed"], report["device_count"], report["host_count"]) == (True, 8, 2)
    assert [check["status"] for check in report["checks"]] == ["passed"] * 10
    seconds = {timing["form"]: timing["seconds_per_step"] for timing in report["timings"]}
    assert list(seconds) == ["literal", "products"]
    assert report["quickest_form"] == min(seconds, key=seconds.get)
    assert report["peak"]["source"] == "measured"
    assert report["versions"]["jax"] == jax.__version__
    assert list(tmp_path.iterdir()) == []


def test_a_wrong_layer_fails_and_its_form_is_not_recommended():
    with Trainer(["selftest"], devices=1, module="tests.selftest.wrong_layer") as process:
        assert process.status(DEADLINE) == 1, process.log
        lines = process.log.splitlines()
    layer, step, grouped, verdict = [line for line in lines if "FAILED" in line]
    assert layer.startswith("layers: dilated against literal")
    assert "upsample_and_convolve 3x3" in layer
    assert step.startswith("step: dilated against literal")
    assert grouped.startswith("step: R3GAN in float32 against literal  ")
    assert "8 passed, 3 failed, 1 skipped" in verdict
    timed = [line.split()[0] for line in lines if line.startswith(layers.FORMS)]
    assert timed == ["literal", "products"]


def test_a_fault_that_every_form_shares_fails_against_numpy(monkeypatch):
    convolve = jax.lax.conv_general_dilated
    monkeypatch.setattr(jax.lax, "conv_general_dilated", lambda *a, **k: 1.01 * convolve(*a, **k))
    check = next(layers.check_layers("literal"))
    assert (check.status, check.error) == ("failed", pytest.approx(0.01, rel=0.01))


def test_gradients_that_are_summed_over_devices_fail(monkeypatch):
    def summed(devices, gradients, sharded):
        return jax.tree.map(lambda x: x * devices.count, gradients)

    monkeypatch.setattr(Devices, "constrain_gradients", summed)
    pair = small_trial(2), small_trial(1)
    trials.start_compiling(pair)
    check = run._compare("sharding", *pair)
    assert (check.status, check.error) == ("failed", pytest.approx(1, rel=0.01))


def test_a_restore_that_changes_one_value_fails(monkeypatch, tmp_path):
    restore, name = Checkpoints.restore, "critic.params.dense.bias"

    def careless(*arguments):
        found = restore(*arguments)
        return found | {name: np.nextafter(found[name], np.float32(9))}

    monkeypatch.setattr(Checkpoints, "restore", careless)
    check = checkpoint.check_checkpoint(small_trial(2), str(tmp_path))
    assert (check.status, check.detail) == ("failed", name)


@pytest.mark.parametrize(("found", "wanted"), [(np.nan, 1), (1, np.inf), (0, 0)])
def test_nan_infinity_and_nothing_at_all_never_pass(found, wanted):
    errors = checks.relative_errors({"a": 1, "b": found}, {"a": 1, "b": wanted})
    assert checks.run_check("it", 1, lambda: errors) == checks.Check("it", "failed", None, 1, "b")


def test_a_compilers_error_is_a_failed_check():
    def compile_too_much():
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: no room\nand details")

    check = checks.run_check("it", 1, compile_too_much)
    assert (check.status, check.detail) == ("failed", "RESOURCE_EXHAUSTED: no room")


@pytest.mark.parametrize(
    ("kind", "teraflops"),
    [
        ("NVIDIA A100-SXM4-80GB", 312),
        ("NVIDIA H100 80GB HBM3", 989),
        ("NVIDIA H100 PCIe", 756),
        ("NVIDIA L40S", 362),
        ("TPU7x", 2307 / 2),
        ("NVIDIA L40", None),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", None),
    ],
)
def test_a_published_peak_is_for_that_very_device(kind, teraflops):
    assert chips.peak_flops(kind) == (teraflops and teraflops * 1e12)


def test_with_a_config_it_times_that_job_and_gives_its_hours_and_cost(capsys):
    settings = runs.flags(runs.TINY_LSTM | {"steps": 3600, "data.source": "gs://absent/text"})
    flags = ["--config=char_lstm.py", *settings, "--price_per_hour=3"]
    assert runs.run_command("selftest", *flags, "--json") == 0
    found = json.loads(capsys.readouterr().out)
    assert found["hours"] > found["seconds_per_step"] > 0  # Its evaluations add to the hours.
    assert found["cost"] == pytest.approx(3 * found["hours"])
    assert runs.run_command("selftest", *flags[1:]) == 2
    assert "Name it with --config" in capsys.readouterr().err
