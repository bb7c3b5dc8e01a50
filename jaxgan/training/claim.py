"""One trainer for each workdir. A claim dies with its owner."""

import contextlib
import fcntl
import json
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

from etils import epath

from jaxgan import files
from jaxgan.errors import UserError

_log = logging.getLogger(__name__)
BEAT_SECONDS = 8.0
LAPSE_SECONDS = 30.0


def claim(workdir: epath.Path) -> contextlib.AbstractContextManager[None]:
    return _heartbeat(workdir) if files.is_remote(workdir) else _file_lock(workdir)


def _taken(workdir: epath.Path, owner: str) -> UserError:
    return UserError(
        f"Another trainer ({owner}) is running in {workdir}. Stop it, or choose another --workdir."
    )


@contextlib.contextmanager
def _file_lock(workdir: epath.Path) -> Iterator[None]:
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
        yield


@contextlib.contextmanager
def _heartbeat(workdir: epath.Path) -> Iterator[None]:
    """A bucket has no locks, so the owner keeps rewriting a file. No two clocks are compared."""
    path = workdir / ".claim"
    mine = {"machine": socket.gethostname(), "process": os.getpid(), "id": uuid.uuid4().hex}
    _wait_for_lapse(path)
    files.write_json(path, mine)
    time.sleep(BEAT_SECONDS / 4)  # Of two trainers that start together, the later write wins.
    if (owner := _read(path)) and owner["id"] != mine["id"]:
        raise _taken(workdir, _describe(owner))
    done = threading.Event()
    thread = threading.Thread(target=_beat, args=(path, mine, done), daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        path.unlink(missing_ok=True)


def _wait_for_lapse(path: epath.Path) -> None:
    owner = _read(path)
    if not owner or (owner["machine"] == socket.gethostname() and _has_ended(owner["process"])):
        return
    _log.info("Checking that the last trainer (%s) has ended.", _describe(owner))
    deadline = time.monotonic() + LAPSE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(BEAT_SECONDS / 4)
        if not (now := _read(path)):
            return
        if now != owner:
            raise _taken(path.parent, _describe(now))


def _beat(path: epath.Path, mine: dict[str, Any], done: threading.Event) -> None:
    while not done.wait(BEAT_SECONDS):
        try:
            if (owner := _read(path)) and owner["id"] != mine["id"]:
                # We fell silent for too long. Even one more save could spoil the new run's.
                _log.error("%s", _taken(path.parent, _describe(owner)))
                os._exit(2)
            files.write_json(path, mine | {"time": time.time()})
        except Exception as error:  # Each storage client has its own types; the next beat retries.
            _log.warning("Could not renew the claim on %s: %s", path.parent, error)


def _read(path: epath.Path) -> dict[str, Any] | None:
    content = files.read_if_present(path)
    return json.loads(content) if content else None


def _describe(owner: dict[str, Any]) -> str:
    return f"process {owner['process']} on {owner['machine']}"


def _has_ended(process: int) -> bool:
    try:
        os.kill(process, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
