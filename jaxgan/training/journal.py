"""metrics.jsonl, which a trainer and an evaluator may share. No key appears twice for a step."""

import contextlib
import fcntl
import json
import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from etils import epath

from jaxgan import files

Row = dict[str, Any]

_UPLOAD_SECONDS = 60


class Journal:
    def __init__(self, workdir: epath.Path) -> None:
        self._path = workdir / "metrics.jsonl"
        self._remote = files.is_remote(workdir)
        # A bucket can neither append nor lock. Each upload therefore repeats all of this job's
        # rows, which mends any that the other job's upload has overwritten.
        self._mine: list[Row] = []
        self._uploaded = time.monotonic()

    def rows(self) -> list[Row]:
        rows = []
        for line in (files.read_if_present(self._path) or b"").splitlines():
            with contextlib.suppress(ValueError):  # A line cut short by a kill.
                rows.append(json.loads(line))
        return rows

    def add(self, step: int, values: Mapping[str, Any], *, may_repeat: bool = False) -> None:
        row = {"step": step} | {key: _as_json(value) for key, value in values.items()}
        if self._remote:
            self._mine.append(row)
            if time.monotonic() - self._uploaded > _UPLOAD_SECONDS:
                self.flush()
        elif may_repeat:
            self._rewrite(lambda rows: [*rows, row])
        else:
            with self._locked(), open(self._path, "a") as file:
                file.write(json.dumps(row) + "\n")

    def flush(self) -> None:
        if self._mine:
            self._rewrite(lambda rows: rows + self._mine)
            self._uploaded = time.monotonic()

    def rewind(self, step: int) -> None:
        """Forgets what came after `step`, since training is about to repeat it."""
        self._mine = [row for row in self._mine if row["step"] <= step]
        self._rewrite(lambda rows: [row for row in rows if row["step"] <= step])

    def _rewrite(self, change: Callable[[list[Row]], list[Row]]) -> None:
        with self._locked():
            lines = [json.dumps(row) + "\n" for row in _without_repeats(change(self.rows()))]
            files.write_bytes(self._path, "".join(lines).encode())

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        if self._remote:
            yield
            return
        with open(self._path.with_name(".metrics.lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def _without_repeats(rows: list[Row]) -> list[Row]:
    """In order of step. Of two values for a key, the later stays."""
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


def _as_json(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
