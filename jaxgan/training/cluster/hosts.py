"""Joining the hosts of a job, and sharing decisions among them."""

import contextlib
import importlib.util
import ipaddress
import itertools
import json
import logging
import os
import signal
import socket
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax
import numpy as np

# JAX has no public way to count hosts before a device is open, or to wait for them with a timeout.
from jax._src.distributed import global_state
from jax.experimental import multihost_utils

from jaxgan.errors import Unavailable, UserError
from jaxgan.io import storage_errors
from jaxgan.training.cluster import gke, tpu_machine

T = TypeVar("T")

_log = logging.getLogger(__name__)
_HEARTBEAT_SECONDS = 30  # After this long, the hosts that outlive a dead one end themselves.
_ARRIVAL_SECONDS = 10
_errors = itertools.count()


def join(coordinator: str = "", count: int = 1, host: int = 0, *, use_tpu: bool = False) -> None:
    """Starts jax.distributed, before any other use of JAX. On a TPU VM it needs no arguments.

    A job of one host does not start it, since JAX would then replace the SIGTERM handler.
    """
    platforms = _chosen_platforms()
    on_tpu = tpu_machine.has_tpu() and (not platforms or "tpu" in platforms)
    if use_tpu and not on_tpu:
        reason = f"JAX_PLATFORMS is {platforms}" if tpu_machine.has_tpu() else "there is none here"
        raise UserError(
            f"--use_tpu demands a TPU, but {reason}. To train without one, drop the flag."
        )
    if on_tpu and not _has_libtpu():
        raise UserError(
            "This machine has a TPU, but its driver, libtpu, is not installed. Install "
            "jaxgan[tpu], or set JAX_PLATFORMS=cpu."
        )
    # JAX reads GKE's variables only on a TPU. Beside one, a job on the CPU must not join its hosts.
    if not (coordinator or tpu_machine.has_tpu() or jax.distributed.is_initialized()):
        coordinator, count, host = gke.described_job()
    if coordinator and count > 1:
        if host == 0:
            _refuse_loopback_name(coordinator.rpartition(":")[0])
        jax.distributed.initialize(
            coordinator,
            count,
            host,
            # By default the coordinator would listen on every interface.
            coordinator_bind_address=coordinator,
            cluster_detection_method="deactivate",
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
        )
    elif on_tpu and not (coordinator or jax.distributed.is_initialized() or _is_only_host()):
        _refuse_held_tpu()
        _join_slice()
    if on_tpu:
        _open_tpu()


def leave() -> None:
    """Waits for the other hosts to leave too, since they would crash if the first went early."""
    with contextlib.suppress(RuntimeError):  # A preempted host may be gone already.
        jax.distributed.shutdown()


def _refuse_loopback_name(name: str) -> None:
    """Debian maps a machine's own name to 127.0.1.1, where no other host would be heard."""
    with contextlib.suppress(OSError):  # JAX reports a name that does not resolve.
        address = socket.gethostbyname(name)
        if name not in (address, "localhost") and ipaddress.ip_address(address).is_loopback:
            raise UserError(
                f"The coordinator's name, {name}, means {address} on host 0, which other machines "
                "cannot reach. Give --coordinator that host's network address, or 127.0.0.1 if all "
                "the processes are on it."
            )


def _has_libtpu() -> bool:
    return bool(os.environ.get("TPU_LIBRARY_PATH") or importlib.util.find_spec("libtpu"))


def _is_only_host() -> bool:
    """Whether the environment names one host, as on GKE, Kaggle and Colab but not on a TPU VM."""
    if not gke.slice_hosts():
        return "TPU_SKIP_MDS_QUERY" in os.environ  # JAX then has nowhere to look for others.
    return gke.host_count() == 1


def _join_slice() -> None:
    _log.info("Waiting for the other hosts of this slice, if it has any.")
    try:
        jax.distributed.initialize(heartbeat_timeout_seconds=_HEARTBEAT_SECONDS)
    except RuntimeError as error:
        if "must be called before" not in str(error):
            raise
        if jax.process_count() > 1:
            raise UserError(
                "JAX has started without joining the other hosts of this slice. Call "
                "jax.distributed.initialize() before any other use of JAX."
            ) from error
    if global_state.num_processes == 1:  # jax.process_count() would first open the TPU.
        take_back_sigterm()


def take_back_sigterm() -> None:
    """Restores the handler that JAX replaced, unknown to Python, when the hosts joined."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL)


def _chosen_platforms() -> str:
    return jax.config.values["jax_platforms"] or ""


def _refuse_held_tpu() -> None:
    if holders := tpu_machine.holders():
        raise UserError(
            f"This machine's TPU is held by {' and '.join(holders)}. Stop that first, or set "
            "JAX_PLATFORMS=cpu to run beside it."
        )


def _open_tpu() -> None:
    try:
        jax.devices("tpu")
    except RuntimeError as error:
        _refuse_held_tpu()
        if global_state.num_processes > 1:
            raise Unavailable(
                f"The slice has not formed, perhaps because a host stalled or was lost: {error}\n"
                "Run the same command again on every host."
            ) from error
        raise UserError(
            f"This machine has a TPU, but JAX cannot open it: {error}\n"
            "Look for another user's process with `sudo lsof /dev/accel* /dev/vfio/*`."
        ) from error


def is_first() -> bool:
    """Whether this is the host that writes logs and files."""
    return jax.process_index() == 0


def gather(value: Any) -> list[Any]:
    """Every host's JSON value. Every host must call it."""
    if jax.process_count() == 1:
        return [value]
    text = json.dumps(value).encode()
    longest = int(multihost_utils.process_allgather(np.int32(len(text))).max())
    padded = text.ljust(1 << max(longest, 256).bit_length())  # Few lengths, so few compilations.
    rows = multihost_utils.process_allgather(np.frombuffer(padded, np.uint8))
    return [json.loads(row.tobytes()) for row in rows]


def run_on_first(function: Callable[[], T]) -> T:
    """Runs `function` on the first host. All get its JSON result, or its UserError or outage."""
    if jax.process_count() == 1:
        return function()
    outcome: dict[str, Any]
    try:
        with storage_errors.explained():
            outcome = {"result": function() if is_first() else None}
    except UserError as error:
        outcome = {"error": str(error), "transient": isinstance(error, Unavailable)}
    first = gather(outcome)[0]
    if "error" in first:
        raise (Unavailable if first["transient"] else UserError)(first["error"])
    return first["result"]


def all_arrive() -> bool:
    """For a host that has met an error: whether every other soon calls this too.

    It is no collective, so it is safe while the others may be waiting in one.
    """
    if not global_state.client or jax.process_count() == 1:
        return True
    try:
        global_state.client.wait_at_barrier(
            f"jaxgan-error-{next(_errors)}", _ARRIVAL_SECONDS * 1000
        )
    except RuntimeError:
        return False
    return True


def require_agreement(values: Mapping[str, Any]) -> None:
    first, *others = gather(dict(values))
    for host, theirs in enumerate(others, 1):
        if keys := sorted(key for key in first | theirs if first.get(key) != theirs.get(key)):
            lines = [f"  {key}: {first.get(key)!r:.60} and {theirs.get(key)!r:.60}" for key in keys]
            raise UserError(
                "\n".join([f"Hosts 0 and {host} disagree on", *lines])
                + "\nInstall the same code on every host, and give each the same command."
            )
