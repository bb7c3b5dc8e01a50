"""The variables in which GKE tells each Pod of the job's other hosts and slices."""

import os

from jaxgan.errors import UserError

_JAX_PORT = "8482"


def slice_hosts() -> list[str]:
    listed = os.environ.get("TPU_PROCESS_ADDRESSES") or os.environ.get("TPU_WORKER_HOSTNAMES")
    return listed.split(",") if listed else []


def host_count() -> int:
    """The hosts of all slices together."""
    return len(slice_hosts()) * _number("MEGASCALE_NUM_SLICES", "1")


def described_job() -> tuple[str, int, int]:
    """The coordinator's address, the number of hosts and this one's id, as JAX derives them."""
    if host_count() <= 1:
        return "", 1, 0
    first = os.environ.get("MEGASCALE_COORDINATOR_ADDRESS") or slice_hosts()[0]
    address = f"{first.split(':')[0]}:{os.environ.get('JAX_COORDINATOR_PORT') or _JAX_PORT}"
    host = _number("MEGASCALE_SLICE_ID", "0") * len(slice_hosts()) + _number("TPU_WORKER_ID", "")
    return address, host_count(), host


def _number(variable: str, default: str) -> int:
    text = os.environ.get(variable) or default
    if not text.isdecimal():
        raise UserError(f"{variable} is {text!r}, but a job on several hosts needs a number there.")
    return int(text)
