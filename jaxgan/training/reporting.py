"""Where a run's numbers, pictures and texts go. Only the first host writes."""

import contextlib
import logging
from collections.abc import Mapping
from typing import Any, Self

from etils import epath

from jaxgan import files, pictures
from jaxgan.tasks.base import Report
from jaxgan.training import hosts
from jaxgan.training.journal import Journal

_log = logging.getLogger(__name__)


class Reporter:
    def __init__(self, workdir: epath.Path, events: str = "") -> None:
        """`events` is a sub-folder for TensorBoard, which follows only one writer in each."""
        self._workdir, self._events = workdir, workdir / events
        self._journal = Journal(workdir)
        self._writes = hosts.is_first()
        self._writer: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.flush()
        self._close_writer()

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        self.report(step, Report(values))

    def report(self, step: int, report: Report, *, may_repeat: bool = False) -> None:
        if not self._writes:
            return
        if report.scalars:
            values = {**report.scalars, **report.details, **report.method}
            self._journal.add(step, values, may_repeat=may_repeat)
            self._writer = self._writer or _event_writer(self._events)
            self._writer.write_scalars(step, report.scalars)
        if report.pictures or report.texts:
            self._show(step, report)

    def has(self, step: int, key: str) -> bool:
        """Every host must call it."""
        return hosts.decide(
            lambda: any(r["step"] == step and key in r for r in self._journal.rows())
        )

    def rewind(self, step: int) -> None:
        if self._writes:
            self._journal.rewind(step)

    def flush(self) -> None:
        self._journal.flush()
        if files.is_remote(self._workdir):
            self._close_writer()  # Each flush uploads the whole file, so keep the files short.
        elif self._writer:
            self._writer.flush()

    def _show(self, step: int, report: Report) -> None:
        folder = self._workdir / "samples"
        for name, picture in report.pictures.items():
            files.write_bytes(folder / f"{name}_{step:07d}.png", pictures.encode_png(picture))
        for name, text in report.texts.items():
            files.write_bytes(folder / f"{name}_{step:07d}.txt", text.encode())
            _log.info("A %s at step %d:\n%s\n", name, step, text)
        with contextlib.closing(_event_writer(self._events / "previews")) as writer:
            writer.write_images(step, {name: each[None] for name, each in report.pictures.items()})
            writer.write_texts(step, report.texts)

    def _close_writer(self) -> None:
        if self._writer:
            self._writer.close()
        self._writer = None


def _event_writer(folder: epath.Path) -> Any:
    from clu import metric_writers  # Loads TensorFlow, which takes seconds.

    return metric_writers.AsyncWriter(metric_writers.SummaryWriter(str(folder)))
