"""The lock that allows one trainer in a workdir. It is released when that trainer ends or dies."""

import contextlib
import fcntl
import json
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import psutil
from etils import epath

from jaxgan.errors import UserError
from jaxgan.io import files, storage_errors

_log = logging.getLogger(__name__)
HEARTBEAT_SECONDS = 8.0
STALE_SECONDS = 30.0
_FILE_BYTES = 512

Check = Callable[[], None]


def lock_workdir(workdir: epath.Path) -> contextlib.AbstractContextManager[Check]:
    """Holds the lock. Yields a function that raises if another trainer has since taken it."""
    return _heartbeat(workdir) if files.is_remote(workdir) else _file_lock(workdir)


def _taken(workdir: epath.Path, owner: str) -> UserError:
    return UserError(
        f"Another trainer ({owner}) is running in {workdir}. Stop it, or choose another --workdir."
    )


@contextlib.contextmanager
def _file_lock(workdir: epath.Path) -> Iterator[Check]:
    workdir.mkdir(parents=True, exist_ok=True)
    with open(workdir / ".claim", "a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.seek(0)
            raise _taken(workdir, file.read()) from None
        file.truncate(0)
        file.write(f"process {os.getpid()} on {socket.gethostname()}")
        file.flush()
        yield lambda: None


@contextlib.contextmanager
def _heartbeat(workdir: epath.Path) -> Iterator[Check]:
    """A bucket has no locks, so the owner keeps rewriting a file. No two clocks are compared."""
    path = workdir / ".claim"
    mine = {"machine": socket.gethostname(), "process": os.getpid(), "id": uuid.uuid4().hex}
    storage_errors.retried(lambda: _take(path, mine))
    done = threading.Event()
    successors: list[str] = []

    def beat() -> None:
        while not (successors or done.wait(HEARTBEAT_SECONDS)):
            try:
                if (owner := _read(path)) and owner["id"] != mine["id"]:
                    successors.append(_describe(owner))
                else:
                    _write(path, mine | {"time": time.time()})
            except Exception as error:  # Each client has its own types; the next beat retries.
                cause = "Cloud Storage does not answer" if storage_errors.outage(error) else error
                _log.warning("Could not renew the lock on %s: %s.", workdir, cause)

    def check() -> None:
        if successors:
            raise _taken(workdir, successors[0])

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    reachable = True
    try:
        yield check
    except Exception as error:
        reachable = not storage_errors.outage(error)
        raise
    finally:
        done.set()
        if reachable:  # Otherwise the lock stays behind, and goes stale.
            thread.join()
            with contextlib.suppress(Exception):
                if (owner := _read(path)) and owner["id"] == mine["id"]:
                    path.unlink()


def _take(path: epath.Path, mine: dict[str, Any]) -> None:
    if (owner := _read(path)) and owner["id"] != mine["id"]:
        _wait_until_stale(path, owner)
    _write(path, mine)
    time.sleep(HEARTBEAT_SECONDS / 4)  # Of two trainers that start together, the later write wins.
    if (owner := _read(path)) and owner["id"] != mine["id"]:
        raise _taken(path.parent, _describe(owner))


def _wait_until_stale(path: epath.Path, owner: dict[str, Any]) -> None:
    if owner["machine"] == socket.gethostname() and not psutil.pid_exists(owner["process"]):
        return
    _log.info("Checking that the last trainer (%s) has ended.", _describe(owner))
    deadline = time.monotonic() + STALE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(HEARTBEAT_SECONDS / 4)
        if not (now := _read(path)):
            return
        if now != owner:
            raise _taken(path.parent, _describe(now))


def _read(path: epath.Path) -> dict[str, Any] | None:
    content = files.read_if_present(path)
    return json.loads(content) if content else None


def _write(path: epath.Path, owner: dict[str, Any]) -> None:
    """Pads the file to a fixed length, since a reader's client may have cached its size."""
    files.write_bytes(path, json.dumps(owner).encode().ljust(_FILE_BYTES))


def _describe(owner: dict[str, Any]) -> str:
    return f"process {owner['process']} on {owner['machine']}"
