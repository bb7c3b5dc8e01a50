"""Joining the hosts of a job, and keeping them of one mind."""

import json
import logging
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxgan.errors import UserError
from jaxgan.training import tpu_machine

T = TypeVar("T")

_log = logging.getLogger(__name__)
_HEARTBEAT_SECONDS = 30  # After this long, the hosts that outlive a dead one end themselves.


def join(coordinator: str = "", count: int = 1, host: int = 0, *, use_tpu: bool = False) -> None:
    """Call this before any other use of JAX. On a TPU VM it needs no arguments."""
    platforms = _chosen_platforms()
    on_tpu = tpu_machine.has_tpu() and (not platforms or "tpu" in platforms)
    if use_tpu and not on_tpu:
        reason = f"JAX_PLATFORMS is {platforms}" if tpu_machine.has_tpu() else "there is none here"
        raise UserError(
            f"--use_tpu demands a TPU, but {reason}. docs/pods.md shows how to rent one."
        )
    if coordinator:
        jax.distributed.initialize(
            coordinator,
            count,
            host,
            # By default the coordinator would listen on every interface.
            coordinator_bind_address=coordinator,
            cluster_detection_method="deactivate",
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
        )
    elif on_tpu and not jax.distributed.is_initialized():
        _refuse_held_tpu()
        _log.info("Waiting for the other hosts of this slice, if it has any.")
        jax.distributed.initialize(heartbeat_timeout_seconds=_HEARTBEAT_SECONDS)
    if on_tpu:
        _open_tpu()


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
        raise UserError(
            f"This machine has a TPU, but JAX cannot open it: {error}\nInstall jaxgan[tpu], and "
            "look for another user's process with `sudo lsof /dev/accel* /dev/vfio/*`."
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


def decide(function: Callable[[], T]) -> T:
    """Runs `function` on the first host. All get its JSON result, or its UserError."""
    if jax.process_count() == 1:
        return function()
    try:
        outcome = {"result": function() if is_first() else None}
    except UserError as error:
        outcome = {"error": str(error)}  # type: ignore[dict-item]
    first = gather(outcome)[0]
    if "error" in first:
        raise UserError(first["error"])
    return first["result"]


def require_agreement(values: Mapping[str, Any]) -> None:
    first, *others = gather(dict(values))
    for host, theirs in enumerate(others, 1):
        if keys := sorted(key for key in first | theirs if first.get(key) != theirs.get(key)):
            lines = [f"  {key}: {first.get(key)!r:.60} and {theirs.get(key)!r:.60}" for key in keys]
            raise UserError(
                "\n".join([f"Hosts 0 and {host} disagree on", *lines])
                + "\nInstall the same code on every host, and give each the same command."
            )


def end_now(status: int) -> None:
    """Ends a failed host at once. An orderly exit would wait for others, who wait for it."""
    if jax.distributed.is_initialized():
        logging.shutdown()
        os._exit(status)
