"""Two processes of two devices each, against one process of four."""

import signal

import numpy as np
import pytest
import safetensors.numpy

import jaxgan
from jaxgan.training.cluster.hosts import join
from jaxgan.training.program import Program
from jaxgan.training.workdir import arrays
from jaxgan.training.workdir.manifest import Manifest
from tests import runs
from tests.pretrained.timm_files import timm_tensors
from tests.training.processes import lstm_arguments, two_hosts

pytestmark = pytest.mark.lengthy

LONG = {"steps": 400, "log_every": 4, "checkpoint_every": 400, "eval_every": 80}


def assert_close(workdir, other, tolerance):
    wanted = runs.saved_state(other)
    for name, array in runs.saved_state(workdir).items():
        np.testing.assert_allclose(array, wanted[name], atol=tolerance, err_msg=name)


def assert_same_changes(workdir, other, tolerance):
    """Each player's move from its initial weights, which is far smaller than the weights."""
    task = Manifest.read(other).task(runs.first_devices(4))
    initial = arrays.flatten(Program(task).initial_state({}))
    found, wanted = runs.saved_state(workdir), runs.saved_state(other)
    for player in ("generator", "critic", "average"):
        names = [name for name in wanted if name.startswith(f"{player}.params")]
        error, change = (
            np.linalg.norm([np.linalg.norm(state[name] - wanted[name]) for name in names])
            for state in (found, initial)
        )
        assert error < tolerance * change, player


def test_a_run_moves_between_layouts_through_a_signal_and_a_death(train, text, tmp_path):
    workdir, four = tmp_path / "run", runs.first_devices(4)
    train(tmp_path / "unbroken", LONG, devices=four)
    train(workdir, LONG | {"steps": 240}, devices=four)
    # Saving so often that the signal is all but sure to arrive during a save.
    arguments = lstm_arguments(text, workdir, LONG | {"checkpoint_every": 2, "eval_every": 4})
    with two_hosts(arguments) as (first, second):
        first.wait_until(lambda: "step 248/" in first.log)
        second.process.terminate()
        assert "4 x cpu on 2 hosts" in first.ends_with(75)
        assert "step" not in second.ends_with(75)
    with two_hosts(arguments) as (first, second):
        first.wait_until(lambda: first.log.count("steps/s") > 1)
        second.send(signal.SIGSTOP)
        with pytest.raises(jaxgan.UserError, match="Another trainer"):
            train(workdir, LONG)
        second.process.kill()
        first.ends_with(1, -signal.SIGABRT)
    train(workdir, LONG, devices=four)
    assert_close(workdir, tmp_path / "unbroken", 1e-3)
    for key in ("loss", "eval/loss"):
        wanted, found = runs.logged(tmp_path / "unbroken", key), runs.logged(workdir, key)
        assert {step: found[step] for step in wanted} == pytest.approx(wanted, rel=1e-3)


def test_hosts_run_out_of_time_together(text, tmp_path):
    settings = {"steps": 10**6, "max_hours": 1e-9, "log_every": 3}
    with two_hosts(lstm_arguments(text, tmp_path, settings)) as (first, second):
        assert "saved at step 3 of" in first.ends_with(0)
        second.ends_with(0)


def test_hosts_that_disagree_stop_at_once(text, tmp_path):
    with two_hosts(lstm_arguments(text, tmp_path / "run", {}), ["--config.seed=1"]) as (
        first,
        second,
    ):
        assert "config.seed: 0 and 1" in first.ends_with(2)
        second.ends_with(2, -signal.SIGABRT)
    assert not (tmp_path / "run").exists()


def test_a_gan_trains_evaluates_and_samples_on_two_hosts(tmp_path):
    lean = {"model.spectral_norm": "none", "model.critic_spectral_norm": "none", "steps": 2}
    lean |= {"model.attention": False, "reuse_fakes": True, "eval.features": "swd"}
    lean |= {"eval.batch_size": 100, "optimizer.epsilon": 1e-3, "model.width": 8}
    jaxgan.train(runs.tiny_gan(lean), tmp_path / "one", devices=runs.first_devices(4))
    # The two hosts also share the parameters, of which the one host has whole copies.
    flags = [
        "--config=sagan.py:quick",
        *runs.flags(runs.TINY_GAN | lean | {"shard_parameters": True}),
    ]
    with two_hosts([*flags, f"--workdir={tmp_path / 'two'}"]) as hosts:
        assert [bool(host.ends_with(0).count("eval/swd")) for host in hosts] == [True, False]
    assert_same_changes(tmp_path / "two", tmp_path / "one", 0.01)
    swd = [runs.logged(tmp_path / name, "eval/swd") for name in ("one", "two")]
    assert swd[0] == pytest.approx(swd[1], rel=1e-2)

    command = ["sample", tmp_path / "two", "--count=5", f"--out={tmp_path / 's.npz'}"]
    with two_hosts(command, module="jaxgan") as hosts:
        for host in hosts:
            host.ends_with(0)
    wanted = jaxgan.load(tmp_path / "two", devices=runs.first_devices(4)).sample(5).images
    assert abs(np.load(tmp_path / "s.npz")["images"].astype(int) - wanted).max() <= 1


def test_a_classifier_trains_and_evaluates_on_two_hosts(tmp_path):
    rng = np.random.default_rng(0)
    for name in ("a.npz", "b.npz"):
        images = rng.integers(0, 256, (21, 8, 8, 3), np.uint8)
        np.savez(tmp_path / name, images=images, labels=np.arange(21) % 3)
    settings = {"data.source": str(tmp_path / "a.npz"), "data.eval_source": str(tmp_path / "b.npz")}
    settings |= {"steps": 2, "batch_size": 8, "data.image_size": 32, "model.weights": str(tmp_path)}
    settings |= {"model.freeze": "backbone"}
    safetensors.numpy.save_file(timm_tensors("resnet18"), tmp_path / "model.safetensors")
    config = jaxgan.load_config("classifier.py:quick", settings)
    jaxgan.train(config, tmp_path / "one", devices=runs.first_devices(4))
    flags = ["--config=classifier.py:quick", *runs.flags(settings), f"--workdir={tmp_path / 'two'}"]
    with two_hosts(flags) as hosts:
        for host in hosts:
            host.ends_with(0)
    for key in ("loss", "eval/loss"):
        one, two = (runs.logged(tmp_path / name, key) for name in ("one", "two"))
        assert one and two == pytest.approx(one, rel=1e-3)


def test_a_coordinator_whose_name_means_loopback_is_refused(monkeypatch):
    monkeypatch.setattr("socket.gethostbyname", lambda name: "127.0.1.1")
    with pytest.raises(jaxgan.UserError, match="node7, means 127.0.1.1 on host 0"):
        join("node7:8476", 2, 0)
