"""How a job finds its TPU and its other hosts. The machine is a mock, and nothing is contacted."""

import signal

import pytest

import jaxgan
from jaxgan.training.cluster import hosts, tpu_machine


@pytest.fixture
def joins(tmp_path, monkeypatch):
    """The calls of jax.distributed.initialize, on a TPU VM whose TPU opens."""
    assert not tpu_machine.has_tpu()
    device = tmp_path / "sys/bus/pci/devices/0000:00:04.0"
    device.mkdir(parents=True)
    (device / "vendor").write_text("0x1ae0\n")
    (device / "device").write_text("0x0063\n")
    monkeypatch.setattr(tpu_machine, "_ROOT", tmp_path)
    monkeypatch.setattr(hosts, "_chosen_platforms", lambda: "")
    monkeypatch.setattr(hosts, "_has_libtpu", lambda: True)
    calls, devices = [], hosts.jax.devices
    monkeypatch.setattr(hosts.jax.distributed, "initialize", lambda *_, **__: calls.append(1))
    monkeypatch.setattr(hosts.jax, "devices", lambda *_: devices())
    monkeypatch.setenv("TPU_WORKER_HOSTNAMES", "first,second")
    return calls


@pytest.mark.parametrize(
    ("variables", "joined"),
    [
        ({}, True),
        ({"TPU_PROCESS_ADDRESSES": "local"}, False),  # Kaggle.
        ({"TPU_WORKER_HOSTNAMES": ""}, False),  # With TPU_SKIP_MDS_QUERY, as in all tests.
        ({"TPU_WORKER_HOSTNAMES": "localhost"}, False),
        ({"TPU_WORKER_HOSTNAMES": "localhost", "MEGASCALE_NUM_SLICES": "2"}, True),
    ],
)
def test_only_a_job_of_several_hosts_joins(joins, monkeypatch, variables, joined):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    hosts.join()
    assert len(joins) == joined


def test_a_coordinator_of_one_host_is_not_started(joins):
    hosts.join("127.0.0.1:1", 1, 0)
    assert not joins


def test_a_slice_that_turns_out_to_be_one_host_keeps_its_own_sigterm_handler(joins, monkeypatch):
    handler, installed = signal.getsignal(signal.SIGTERM), []
    monkeypatch.setattr(signal, "signal", lambda *arguments: installed.append(arguments))
    hosts.join()
    assert joins and installed == [(signal.SIGTERM, handler)]


def test_train_joins_or_says_what_to_call_first(joins, train, tmp_path, monkeypatch):
    def too_late(**_):
        raise RuntimeError("jax.distributed.initialize() must be called before any JAX calls")

    monkeypatch.setattr(hosts.jax.distributed, "initialize", too_late)
    hosts.join()  # One host needs no joining.
    monkeypatch.setattr(hosts.jax, "process_count", lambda: 2)
    with pytest.raises(jaxgan.UserError, match=r"Call jax.distributed.initialize\(\) before"):
        train(tmp_path / "run")


def test_a_tpu_without_its_driver_is_named(joins, monkeypatch):
    monkeypatch.setattr(hosts, "_has_libtpu", lambda: False)
    with pytest.raises(jaxgan.UserError, match=r"libtpu, is not installed. Install jaxgan\[tpu\]"):
        hosts.join()
    assert not joins


def test_a_tpu_in_use_is_an_error_that_names_its_holder(joins, tmp_path):
    process = tmp_path / "proc/4242424"
    (process / "fd").mkdir(parents=True)
    (process / "fd/7").symlink_to("/dev/vfio/0")
    (process / "cmdline").write_text("python\0notebook.py\0")
    with pytest.raises(jaxgan.UserError, match=r"held by process 4242424 \(python notebook.py\)"):
        hosts.join()


def test_a_tpu_that_does_not_open_is_never_a_cpu_run(joins, monkeypatch):
    def no_backend(platform):
        raise RuntimeError(f"Unknown backend {platform}")

    monkeypatch.setattr(hosts.jax, "devices", no_backend)
    with pytest.raises(jaxgan.UserError, match="has a TPU, but JAX cannot open it"):
        hosts.join()


def test_a_slice_that_does_not_form_is_a_passing_fault(joins, monkeypatch):
    def no_peer(platform):
        raise RuntimeError("DEADLINE_EXCEEDED: TPU initialization failed")

    monkeypatch.setattr(hosts.jax, "devices", no_peer)
    monkeypatch.setattr(hosts.global_state, "num_processes", 2)
    with pytest.raises(jaxgan.Unavailable, match="The slice has not formed"):
        hosts.join()


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (jaxgan.UserError("A mistake."), "UserError"),
        (ValueError("All 10 retry attempts failed when reading gs://bucket/a"), "Unavailable"),
    ],
)
def test_the_first_hosts_error_keeps_its_kind(monkeypatch, error, kind):
    def fail():
        raise error

    monkeypatch.setattr(hosts.jax, "process_count", lambda: 2)
    monkeypatch.setattr(hosts, "gather", lambda value: [value, {"result": None}])
    with pytest.raises(jaxgan.UserError) as raised:
        hosts.run_on_first(fail)
    assert raised.type.__name__ == kind
