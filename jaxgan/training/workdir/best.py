"""workdir/best: a workdir with the checkpoint that scored best, or an export of its weights."""

import concurrent.futures
import json
import math
from collections.abc import Callable
from typing import Any

from etils import epath

from jaxgan.io import files, storage, storage_errors
from jaxgan.tasks.base import State, Task, Weights
from jaxgan.training.cluster import hosts
from jaxgan.training.workdir import arrays
from jaxgan.training.workdir.checkpoints import COMMIT_FILE, METADATA_FILE, Checkpoints
from jaxgan.training.workdir.manifest import Manifest
from jaxgan.training.workdir.stored import WEIGHTS_FILE, encode_weights

_SCORE_FILE = "score.json"  # Beside an export. A checkpoint has its score in its metadata.

Record = dict[str, Any]  # step, score and method.


class Best:
    """Keeps the best step so far, writing in the background. Every host makes the same calls."""

    def __init__(self, task: Task, workdir: epath.Path, higher_is_better: bool) -> None:
        self._task, self._folder = task, workdir / "best"
        self._sign = 1 if higher_is_better else -1
        self._checkpoints = Checkpoints(self._folder, keep=1)
        self._writer = concurrent.futures.ThreadPoolExecutor(1)
        self._writing: concurrent.futures.Future[None] | None = None

    def close(self, *exception: object) -> None:
        if exception[0] is None:
            self.wait()
        self._writer.shutdown()
        self._checkpoints.__exit__(*exception)

    def offer(
        self, step: int, state: State, score: float, method: list[Any], saved_in: Checkpoints | None
    ) -> None:
        """Keeps `state` if it beats the best so far, or if that was scored by another method."""
        best = self._record()
        if best.get("method") == method:
            if not self._sign * score > self._sign * best["score"]:
                return
        elif not math.isfinite(score):
            return
        record = {"step": step, "score": score, "method": method}
        self._checkpoints.discard_after(step - 1)
        if self._task.config.best_weights_only:
            weights = self._task.devices.fetch(state[self._task.inference_player].variables)
            self._in_background(self._export, weights, record)
            return
        hosts.run_on_first(self._become_workdir)
        if saved_in and step in saved_in.steps():
            self._in_background(self._copy, saved_in, record)
        else:
            self._checkpoints.save(step, arrays.flatten(state), record)

    def wait(self) -> None:
        self._checkpoints.wait()
        if self._writing:
            writing, self._writing = self._writing, None
            hosts.run_on_first(writing.result)
            self._checkpoints.reload()

    def describe(self) -> str:
        if not (best := self._record()):
            return ""
        return (
            f"The best checkpoint is step {best['step']} ({best['method'][0]} "
            f"{best['score']:.4g}), in {self._folder}."
        )

    def forget(self) -> None:
        self._checkpoints.discard_after(-1)
        hosts.run_on_first(self._remove_export)

    def _record(self) -> Record:
        self.wait()
        return read_record(self._checkpoints)

    def _in_background(self, write: Callable[..., None], *arguments: Any) -> None:
        def on_first_host() -> None:
            if hosts.is_first():
                with storage_errors.writing(self._folder):
                    storage_errors.retried(lambda: write(*arguments))

        self._writing = self._writer.submit(on_first_host)

    def _become_workdir(self) -> None:
        Manifest(self._task.config, self._task.facts).write(self._folder)
        self._remove_export()

    def _remove_export(self) -> None:
        for name in (_SCORE_FILE, WEIGHTS_FILE):
            (self._folder / name).unlink(missing_ok=True)

    def _export(self, weights: Weights, record: Record) -> None:
        task = self._task
        files.write_bytes(self._folder / WEIGHTS_FILE, encode_weights(task, weights))
        Manifest(task.config, task.facts, "safetensors", record["step"]).write(self._folder)
        files.write_json(self._folder / _SCORE_FILE, record)
        self._remove_checkpoints_before(math.inf)

    def _copy(self, saved_in: Checkpoints, record: Record) -> None:
        """Copies a saved checkpoint. In a bucket, none of it passes through the hosts."""
        saved_in.wait()
        name = str(record["step"])
        source, target = saved_in.folder / name, self._checkpoints.folder / name
        # Until the last line, the copy looks to Orbax like a save that was cut short.
        remote = files.is_remote(target)
        scratch = target if remote else target.with_name(f"{name}.orbax-checkpoint-tmp")
        _copy_folder(source, scratch)
        metadata = json.loads((source / METADATA_FILE).read_bytes())
        metadata["custom_metadata"] |= record
        files.write_json(scratch / METADATA_FILE, metadata)
        files.write_bytes(scratch / COMMIT_FILE, b"Copied from a whole checkpoint.")
        if not remote:
            scratch.rename(target)
        self._remove_checkpoints_before(record["step"])

    def _remove_checkpoints_before(self, step: float) -> None:
        for earlier in self._checkpoints.steps():
            if earlier < step:
                folder = self._checkpoints.folder / str(earlier)
                (folder / COMMIT_FILE).unlink(missing_ok=True)
                folder.rmtree(missing_ok=True)


def read_record(checkpoints: Checkpoints) -> Record:
    """The step, score and method in a best/ folder, or an empty dict. Every host calls it."""

    def read() -> Record:
        if steps := checkpoints.steps():
            metadata = checkpoints.metadata(steps[-1])
            return {"step": steps[-1], "score": metadata["score"], "method": metadata["method"]}
        return json.loads(files.read_if_present(checkpoints.folder.parent / _SCORE_FILE) or "{}")

    return hosts.run_on_first(lambda: storage_errors.retried(read))


def _copy_folder(source: epath.Path, target: epath.Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for path in source.iterdir():
        if storage.is_folder(str(path)):  # In an outage, `is_dir` and `walk` fail silently.
            _copy_folder(path, target / path.name)
        elif path.name != COMMIT_FILE:
            path.copy(target / path.name, overwrite=True)
