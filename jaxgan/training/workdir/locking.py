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
import tensorstore
from etils import epath

from jaxgan.errors import UserError
from jaxgan.io import files, storage_errors

_log = logging.getLogger(__name__)
HEARTBEAT_SECONDS = 8.0
STALE_SECONDS = 30.0
_FILE = ".claim"

Check = Callable[[], None]
Owner = dict[str, Any]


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
    with open(workdir / _FILE, "a+") as file:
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
    claim = _Claim(workdir)
    storage_errors.retried(claim.take)
    done = threading.Event()
    successors: list[str] = []

    def beat() -> None:
        while not (successors or done.wait(HEARTBEAT_SECONDS)):
            try:
                if owner := claim.renew():
                    successors.append(_describe(owner))
            except Exception as error:  # The next beat tries again.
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
                claim.release()


class _Claim:
    """The file that names the owner. It is written only if it is still as it was last read."""

    def __init__(self, workdir: epath.Path) -> None:
        self._workdir = workdir
        self._mine = {
            "machine": socket.gethostname(),
            "process": os.getpid(),
            "id": uuid.uuid4().hex,
        }
        place = (
            f"{workdir}/" if files.is_remote(workdir) else {"driver": "file", "path": f"{workdir}/"}
        )
        # By default, TensorStore would retry for longer than a claim stays fresh.
        context = tensorstore.Context(
            {"gcs_request_retries": {"max_retries": 2, "max_delay": "2s"}}
        )
        self._store = tensorstore.KvStore.open(place, context=context).result()

    def take(self) -> None:
        if not (owner := self.renew()):
            return
        if owner["machine"] != socket.gethostname() or psutil.pid_exists(owner["process"]):
            _log.info("Checking that the last trainer (%s) has ended.", _describe(owner))
            deadline = time.monotonic() + STALE_SECONDS
            while time.monotonic() < deadline and self._read()[0] == owner:
                time.sleep(HEARTBEAT_SECONDS / 4)
        if owner := self.renew(stale=owner):
            raise _taken(self._workdir, _describe(owner))

    def renew(self, stale: Owner | None = None) -> Owner | None:
        """Writes the claim; or returns another trainer's, unless that one is `stale`."""
        while True:
            owner, generation = self._read()
            if owner and owner != stale and owner["id"] != self._mine["id"]:
                return owner
            content = json.dumps(self._mine | {"time": time.time()})
            if self._store.write(_FILE, content, if_equal=generation).result().generation:
                return None

    def release(self) -> None:
        owner, generation = self._read()
        if owner and owner["id"] == self._mine["id"]:
            self._store.write(_FILE, None, if_equal=generation).result()

    def _read(self) -> tuple[Owner | None, bytes]:
        found = self._store.read(_FILE).result()
        return json.loads(found.value) if found.value else None, found.stamp.generation


def _describe(owner: Owner) -> str:
    return f"process {owner['process']} on {owner['machine']}"
