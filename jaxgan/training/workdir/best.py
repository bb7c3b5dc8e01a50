"""The best checkpoint by each scoring method.

best/ has the one by the trainer's method, and best-ID/ one by another method or another job. Each
is a workdir with one checkpoint, or an export of its weights. One job writes in each folder, so a
second job can score beside the trainer with no lock.
"""

import dataclasses
import hashlib
import json
import math
import re
from collections.abc import Iterator
from typing import Any

from etils import epath

from jaxgan.io import files, storage, storage_errors
from jaxgan.tasks.base import Task, Weights
from jaxgan.training.cluster import hosts
from jaxgan.training.workdir import arrays, checkpoints, weights_file
from jaxgan.training.workdir.checkpoints import Checkpoints
from jaxgan.training.workdir.manifest import Manifest, read_model_manifest

MAIN = "best"
FOLDERS = re.compile(r"best(-[0-9a-f]{8})?")
_SCORE_FILE = "score.json"  # Beside an export. A checkpoint has its score in its metadata.


@dataclasses.dataclass(frozen=True)
class Record:
    step: int
    score: float
    method: list[Any]  # The score's name, and then all that two scores must share to be compared.
    higher_is_better: bool = False
    alarm: str = ""
    serial: int = 0  # It rises with each write, since a kill can leave the one before in place.
    folder: str = MAIN
    weights_only: bool = False

    @property
    def metric(self) -> str:
        return self.method[0]

    @property
    def method_id(self) -> str:
        return hashlib.sha256(json.dumps(self.method, sort_keys=True).encode()).hexdigest()[:8]

    @property
    def rank(self) -> tuple[float, int]:
        """The greater is the better. Of equal scores, the later step has trained for longer."""
        return (self.score if self.higher_is_better else -self.score), self.step


def read_records(workdir: epath.Path) -> list[Record]:
    """What each folder holds, best/ first. Every host calls it."""

    def read() -> list[dict[str, Any]]:
        names = storage.children(str(workdir)) if workdir.exists() else []
        folders = sorted(filter(FOLDERS.fullmatch, (name.rstrip("/") for name in names)))
        found = ([*_records_in(workdir / folder)] for folder in folders)
        return [vars(max(each, key=lambda r: (r.serial, r.step))) for each in found if each]

    return [Record(**each) for each in hosts.run_on_first(lambda: storage_errors.retried(read))]


def by_method(records: list[Record]) -> list[Record]:
    """The best by each method. The run's own method is first."""
    methods = dict.fromkeys(record.method_id for record in records)
    rivals = ([each for each in records if each.method_id == method] for method in methods)
    return [max(each, key=lambda record: record.rank) for each in rivals]


def _records_in(folder: epath.Path) -> Iterator[Record]:
    def record(stored: dict[str, Any], **known: Any) -> Record:
        names = (field.name for field in dataclasses.fields(Record))
        return Record(**{name: stored[name] for name in names if name in stored} | known)

    for step, metadata in checkpoints.read_all_metadata(folder).items():
        if "score" in metadata:
            yield record(metadata, step=step, folder=folder.name, weights_only=False)
    if content := files.read_if_present(folder / _SCORE_FILE):
        yield record(json.loads(content), folder=folder.name, weights_only=True)


class Best:
    """Writes a job's best steps, in the background. Every host makes the same calls."""

    def __init__(self, task: Task, workdir: epath.Path, is_trainer: bool) -> None:
        self._task, self._workdir, self._is_trainer = task, workdir, is_trainer
        self._saving: Checkpoints | None = None

    def records(self) -> list[Record]:
        self.wait()
        return read_records(self._workdir)

    def offer(self, record: Record, weights: Weights, state: arrays.Table | None) -> None:
        """Keeps the step if it is the best by its method. Without `state`, only its weights."""
        records = self.records()
        folder = MAIN if self._owns_main(record, records) else f"best-{record.method_id}"
        # What the trainer keeps does not depend on any job beside it.
        rivals = [each for each in records if each.folder == MAIN or not self._is_trainer]
        self._keep(dataclasses.replace(record, folder=folder), weights, state, rivals, records)

    def make_way(self, new: Record) -> tuple[Record, Weights, arrays.Table | None] | None:
        """If the trainer's method has changed, gives what best/ holds a folder of its own.

        Returns that step, which may be the best by the new method too.
        """
        records = self.records() if self._is_trainer else []
        if not records or records[0].folder != MAIN or records[0].method_id == new.method_id:
            return None
        old, content = records[0], self._read(records[0])
        aside = dataclasses.replace(old, folder=f"best-{old.method_id}")
        self._keep(aside, *content, records[1:], records)
        return old, *content

    def wait(self) -> None:
        if saving := self._saving:
            saving.wait()
            self.close(None)
            hosts.run_on_first(lambda: _remove_export(saving.folder.parent))

    def close(self, *exception: object) -> None:
        saving, self._saving = self._saving, None
        if saving:
            saving.__exit__(*exception)

    def _owns_main(self, record: Record, records: list[Record]) -> bool:
        """An evaluating job has best/ only beside a trainer that does not score."""
        if self._is_trainer:
            return True
        taken = hosts.run_on_first(lambda: read_model_manifest(self._workdir).scores)
        held = [each.method_id for each in records if each.folder == MAIN]
        return not taken and held in ([], [record.method_id])

    def _keep(
        self,
        record: Record,
        weights: Weights,
        state: arrays.Table | None,
        rivals: list[Record],
        records: list[Record],
    ) -> None:
        ranks = [each.rank for each in rivals if each.method_id == record.method_id]
        if not math.isfinite(record.score) or any(rank >= record.rank for rank in ranks):
            return
        earlier = [each for each in records if each.folder == record.folder]
        record = dataclasses.replace(record, serial=earlier[0].serial + 1 if earlier else 0)
        folder, task = self._workdir / record.folder, self._task
        stored = {
            key: x for key, x in vars(record).items() if key not in ("folder", "weights_only")
        }
        if state is None or task.config.best_weights_only:
            self._export(folder, task.devices.fetch(weights), stored)
            if earlier and not earlier[0].weights_only:
                with Checkpoints(folder, keep=1) as replaced:
                    replaced.discard(*replaced.steps())
            return
        with storage_errors.writing(self._workdir):
            hosts.run_on_first(lambda: Manifest(task.config, task.facts).write(folder))
        self._saving = Checkpoints(folder, keep=1)
        self._saving.discard(record.step)
        self._saving.save(record.step, state, stored)

    def _export(self, folder: epath.Path, weights: Weights, record: dict[str, Any]) -> None:
        def write() -> None:
            manifest = Manifest.of_export(self._task, "safetensors", record["step"])
            weights_file.write(folder, manifest.config, manifest.facts, weights)
            manifest.write(folder)
            files.write_json(folder / _SCORE_FILE, record)

        with storage_errors.writing(self._workdir):
            hosts.run_on_first(lambda: storage_errors.retried(write))

    def _read(self, record: Record) -> tuple[Weights, arrays.Table | None]:
        folder, task = self._workdir / record.folder, self._task
        if record.weights_only:
            return task.devices.replicate(weights_file.read(folder, task)), None
        with Checkpoints(folder) as saved:
            state = saved.restore(record.step, arrays.flatten(task.state_shapes))
        player = arrays.unflatten(task.state_shapes, state)[task.inference_player]
        return task.devices.replicate(player.variables), state


def _remove_export(folder: epath.Path) -> None:
    for name in (_SCORE_FILE, weights_file.NAME):
        (folder / name).unlink(missing_ok=True)
