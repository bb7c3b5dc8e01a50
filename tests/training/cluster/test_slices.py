"""Several slices as one job, from the variables that GKE gives each Pod."""

import contextlib
import os
import signal
import types
from unittest import mock

import jax
import pytest
from jax._src.clusters.cloud_tpu_cluster import GkeTpuCluster

import jaxgan
from jaxgan import devices
from jaxgan.training.cluster import gke, hosts, tpu_machine
from tests import runs
from tests.training.processes import Trainer, free_port, lstm_arguments

pytestmark = pytest.mark.lengthy

PODS = [(0, 0), (0, 1), (1, 0), (1, 1)]  # Slice and worker.


def pod_variables(slice_id, worker):
    return {
        "TPU_WORKER_ID": str(worker),
        "TPU_WORKER_HOSTNAMES": "127.0.0.1,127.0.0.1",
        "MEGASCALE_NUM_SLICES": "2",
        "MEGASCALE_SLICE_ID": str(slice_id),
        "MEGASCALE_COORDINATOR_ADDRESS": "127.0.0.1:8080",
    }


@contextlib.contextmanager
def two_slices(arguments):
    shared = os.environ | {"JAX_COORDINATOR_PORT": str(free_port())}
    with contextlib.ExitStack() as pods:
        yield [
            pods.enter_context(Trainer(arguments, 1, shared | pod_variables(*pod))) for pod in PODS
        ]


def test_two_slices_lose_a_host_and_resume_to_an_unbroken_runs_result(text, tmp_path):
    settings = {"steps": 120, "log_every": 4, "checkpoint_every": 8, "eval_every": 120}
    with two_slices(lstm_arguments(text, tmp_path / "unbroken", settings)) as pods:
        assert ["4 x cpu on 4 hosts" in pod.ends_with(0) for pod in pods] == [True] + [False] * 3
    arguments = lstm_arguments(text, tmp_path / "run", settings)
    with two_slices(arguments) as (*others, last):
        others[0].wait_until((tmp_path / "run/checkpoints/8").exists)
        last.process.kill()
        for pod in others:
            pod.ends_with(1, -signal.SIGABRT)  # The JobSet restarts on these.
    assert not (tmp_path / "run/checkpoints/120").exists()
    with two_slices(arguments) as pods:
        logs = [pod.ends_with(0) for pod in pods]
    assert "Resuming at step" in logs[0]
    runs.assert_identical(*(runs.saved_state(tmp_path / name) for name in ("run", "unbroken")))
    assert runs.logged(tmp_path / "run", "loss") == runs.logged(tmp_path / "unbroken", "loss")


@pytest.mark.parametrize("pod", PODS)
def test_the_variables_mean_what_they_mean_to_jax_on_a_tpu(pod):
    with mock.patch.dict(os.environ, pod_variables(*pod)):
        assert gke.described_job() == (
            GkeTpuCluster.get_coordinator_address(1, None),
            GkeTpuCluster.get_process_count(),
            GkeTpuCluster.get_process_id(),
        )


def test_a_missing_worker_id_is_named():
    variables = mock.patch.dict(os.environ, pod_variables(0, ""))
    with variables, pytest.raises(jaxgan.UserError, match="TPU_WORKER_ID is ''"):
        hosts.join()


def test_a_command_on_the_cpu_beside_a_trainer_joins_nothing(monkeypatch):
    monkeypatch.setattr(tpu_machine, "has_tpu", lambda: True)
    monkeypatch.setattr(jax.distributed, "initialize", initialize := mock.Mock())
    with mock.patch.dict(os.environ, pod_variables(1, 1)):
        hosts.join()
    initialize.assert_not_called()


def test_each_slice_holds_consecutive_rows_however_its_hosts_are_numbered(monkeypatch):
    chips = [types.SimpleNamespace(process_index=n % 4, slice_index=n % 2) for n in range(8)]
    monkeypatch.setattr(jax, "devices", lambda: chips)
    monkeypatch.setattr(devices, "Mesh", lambda ordered, *_, **__: ordered)
    mesh = devices.Devices.of().mesh
    assert [chip.slice_index for chip in mesh] == [0] * 4 + [1] * 4
    for process in range(4):
        monkeypatch.setattr(jax, "process_index", lambda process=process: process)
        share = mesh[2 * devices.host_rank() :][:2]
        assert [chip.process_index for chip in share] == [process] * 2
