"""Where a run's numbers, pictures and texts go. Only the first host writes."""

import logging
import pathlib
import shutil
import tempfile
import threading
from collections.abc import Callable
from typing import Any, Self

from etils import epath

from jaxgan.display import pictures
from jaxgan.io import files
from jaxgan.tasks.base import Report
from jaxgan.training.cluster import hosts
from jaxgan.training.workdir.jsonl import JsonlWriter, Row, as_row

_log = logging.getLogger(__name__)

UPLOAD_SECONDS = 60.0
EVENT_FILE_BYTES = 2**22  # A bucket cannot append, so each upload repeats the open event file.


class Reporter:
    """For a bucket, files are written to a local folder, and a thread uploads them from there."""

    def __init__(
        self, workdir: epath.Path, events: str = "", wants_stop: Callable[[Row], bool] | None = None
    ) -> None:
        """`events` is a sub-folder for TensorBoard, which follows only one writer in each.

        The first host calls `wants_stop` with each new row of metrics.jsonl.
        """
        self._wants_stop, self._told_to_stop = wants_stop, False
        self._workdir, self._events = workdir, events
        self._jsonl = JsonlWriter(workdir)
        self._writes = hosts.is_first()
        self._uploads = self._writes and files.is_remote(workdir)
        self._local = pathlib.Path(tempfile.mkdtemp(prefix="jaxgan-") if self._uploads else workdir)
        self._writers: dict[pathlib.Path, Any] = {}  # By folder.
        self._lock = threading.Lock()  # For the writers and local files. No upload holds it.
        self._uploaded: dict[pathlib.Path, int] = {}  # The sizes of the open event files.
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_uploading, daemon=True)

    def __enter__(self) -> Self:
        if self._uploads:
            self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.set()
        try:
            with self._lock:
                while self._writers:
                    self._writers.popitem()[1].close()
            if self._uploads:
                self._thread.join()
                self._upload()
        except Exception as error:
            if exception[0] is None:
                raise
            _log.warning("The last logs did not reach %s: %s", self._workdir, _brief(error))
        finally:
            if self._uploads:
                shutil.rmtree(self._local)

    def report(self, step: int, report: Report, *, may_repeat: bool = False) -> None:
        if not self._writes:
            return
        values = {**report.scalars, **report.details, **report.method}
        with self._lock:
            if report.scalars:
                self._jsonl.add(step, values, may_repeat=may_repeat)
                self._writer().write_scalars(step, report.scalars)
            if report.pictures or report.texts:
                self._show(step, report)
        if report.scalars and self._wants_stop:
            self._told_to_stop |= self._wants_stop(as_row(step, values))

    def is_told_to_stop(self) -> bool:
        """Whether `wants_stop` has said so. Every host must call it."""
        return self._wants_stop is not None and hosts.run_on_first(lambda: self._told_to_stop)

    def logged(self, step: int) -> Row:
        """All that metrics.jsonl has for `step`. Every host must call it."""
        return hosts.run_on_first(lambda: self._jsonl.at(step))

    def rewind(self, step: int) -> None:
        if self._writes:
            self._jsonl.rewind(step)

    def flush(self) -> None:
        """Returns once the rows so far are in metrics.jsonl. After a failure, call it again."""
        self._jsonl.flush()
        with self._lock:
            for writer in self._writers.values():
                writer.flush()

    def _show(self, step: int, report: Report) -> None:
        folder = self._local / "samples"
        for name, picture in report.pictures.items():
            files.write_bytes(folder / f"{name}_{step:07d}.png", pictures.encode_png(picture))
        for name, text in report.texts.items():
            files.write_bytes(folder / f"{name}_{step:07d}.txt", text.encode())
            _log.info("A %s at step %d:\n%s\n", name, step, text)
        writer = self._writer("previews")
        writer.write_images(step, {name: each[None] for name, each in report.pictures.items()})
        writer.write_texts(step, report.texts)

    def _writer(self, name: str = "") -> Any:
        from clu import metric_writers  # Loads TensorFlow, which takes seconds.

        folder = self._local / self._events / name
        if folder not in self._writers:
            writer = metric_writers.SummaryWriter(str(folder))
            self._writers[folder] = metric_writers.AsyncWriter(writer)
        return self._writers[folder]

    def _keep_uploading(self) -> None:
        while not self._closing.wait(UPLOAD_SECONDS):
            try:
                self._upload()
            except Exception as error:  # Each storage client has its own types.
                _log.warning("Logs are kept until %s answers: %s", self._workdir, _brief(error))

    def _upload(self) -> None:
        self._jsonl.flush()
        for path, (size, finished) in self._local_files().items():
            if size != self._uploaded.get(path):
                with path.open("rb") as file:
                    content = file.read(size)
                files.write_bytes(self._workdir / path.relative_to(self._local), content)
                self._uploaded[path] = size
            with self._lock:
                if finished and path.stat().st_size == size:
                    path.unlink()
                    del self._uploaded[path]

    def _local_files(self) -> dict[pathlib.Path, tuple[int, bool]]:
        """Each file's size, and whether it is finished. Closes the event files that are full."""
        with self._lock:
            growing = set()
            for folder, writer in list(self._writers.items()):
                writer.flush()
                newest = max(folder.glob("events.*"), key=lambda path: path.stat().st_mtime_ns)
                if newest.stat().st_size < EVENT_FILE_BYTES:
                    growing.add(newest)
                else:
                    self._writers.pop(folder).close()
            paths = sorted(path for path in self._local.rglob("*") if path.is_file())
            return {path: (path.stat().st_size, path not in growing) for path in paths}


def _brief(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]
