"""metrics.jsonl, which a trainer and an evaluator may share. No key appears twice for a step."""

import contextlib
import fcntl
import json
import math
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from etils import epath

from jaxgan.io import files, storage

Row = dict[str, Any]


class JsonlWriter:
    """On a disk, rows are appended at once. In a bucket, they wait for `flush` on any thread."""

    def __init__(self, workdir: epath.Path) -> None:
        self._path = workdir / "metrics.jsonl"
        self._remote = files.is_remote(workdir)
        self._thread_lock = threading.Lock()
        # The file as it was last seen, so that each line is parsed once.
        self._content = b""
        self._rows: list[Row] = []
        self._keys: set[tuple[int, str]] = set()
        # This job's rows are kept, to restore any that the other job's upload overwrites.
        self._mine: list[Row] = []
        self._uploaded = 0  # How many of `_mine` are in the bucket.

    def rows(self) -> list[Row]:
        with self._thread_lock:
            self._refresh()
            return _without_repeats(self._rows + self._mine[self._uploaded :])

    def at(self, step: int) -> Row:
        """That step's rows as one."""
        rows = (row for row in self.rows() if row["step"] == step)
        return {key: value for row in rows for key, value in row.items()}

    def add(self, step: int, values: Mapping[str, Any], *, may_repeat: bool = False) -> None:
        row = as_row(step, values)
        if self._remote:
            self._mine.append(row)  # Without the lock, which an upload may hold for minutes.
            return
        with self._locked():
            if may_repeat:
                self._refresh()
            if may_repeat and not self._can_append([row]):
                self._write(_lines(_without_repeats([*self._rows, row])))
            else:
                with open(self._path, "ab") as file:
                    file.write(_lines([row]))

    def flush(self) -> None:
        """Uploads the waiting rows. If that fails, they wait for the next call."""
        with self._thread_lock:
            mine = list(self._mine)
            if len(mine) == self._uploaded:
                return
            self._refresh()
            lost = [
                row for row in mine[: self._uploaded] if not self._keys.issuperset(_keys([row]))
            ]
            new = lost + mine[self._uploaded :]
            if self._can_append(new):
                self._write(self._content + _lines(new))
            else:
                self._write(_lines(_without_repeats(self._rows + new)))
            self._uploaded = len(mine)

    def rewind(self, step: int) -> None:
        """Forgets what came after `step`, since training is about to repeat it."""
        with self._locked():
            self._refresh()
            rows = self._rows + self._mine[self._uploaded :]
            self._write(_lines(_without_repeats([row for row in rows if row["step"] <= step])))
            self._mine = [row for row in self._mine if row["step"] <= step]
            self._uploaded = len(self._mine)

    def _can_append(self, rows: list[Row]) -> bool:
        keys = _keys(rows)
        is_whole = self._content[-1:] in (b"", b"\n")
        return is_whole and len(set(keys)) == len(keys) and self._keys.isdisjoint(keys)

    def _refresh(self) -> None:
        if not self._path.exists():
            self._parse(b"")
        # A download is spared while the size shows that the other job has not written.
        elif not self._remote or self._path.stat().length != len(self._content):
            self._parse(storage.read(str(self._path)))

    def _write(self, content: bytes) -> None:
        files.write_bytes(self._path, content)
        self._parse(content)

    def _parse(self, content: bytes) -> None:
        if not content.startswith(self._content) or self._content[-1:] not in (b"", b"\n"):
            self._content, self._rows, self._keys = b"", [], set()
        for line in content[len(self._content) :].splitlines():
            with contextlib.suppress(ValueError):  # A line cut short by a kill.
                self._rows.append(json.loads(line))
                self._keys.update(_keys(self._rows[-1:]))
        self._content = content

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        with self._thread_lock:
            if self._remote:
                yield
                return
            with open(self._path.with_name(".metrics.lock"), "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield


def as_row(step: int, values: Mapping[str, Any]) -> Row:
    """JSON has no NaN or infinity, so such a value becomes null."""
    nulls = [key for key, x in values.items() if isinstance(x, float) and not math.isfinite(x)]
    return {"step": step, **values, **dict.fromkeys(nulls)}


def _keys(rows: Iterable[Row]) -> list[tuple[int, str]]:
    return [(row["step"], key) for row in rows for key in row if key != "step"]


def _lines(rows: Iterable[Row]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def _without_repeats(rows: list[Row]) -> list[Row]:
    """The rows in order of step. Of two values for one step and key, the later stays."""
    seen: set[tuple[int, str]] = set()
    kept = []
    for row in reversed(rows):
        step = row["step"]
        fresh = {key: row[key] for key in row if key != "step" and (step, key) not in seen}
        seen.update((step, key) for key in fresh)
        if fresh:
            kept.append({"step": step} | fresh)
    kept.reverse()
    return sorted(kept, key=lambda row: row["step"])
