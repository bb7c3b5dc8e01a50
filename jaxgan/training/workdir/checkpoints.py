"""Asynchronous Orbax checkpoints. A save refuses non-finite arrays, and a restore damaged ones."""

import contextlib
import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from jaxgan.errors import Diverged, UserError
from jaxgan.io import files, storage_errors
from jaxgan.training.cluster import hosts
from jaxgan.training.workdir import arrays, migrations
from jaxgan.training.workdir.arrays import Table

# Orbax's file names. On gs://, a checkpoint counts as complete once it has the first.
_COMMIT_FILE = "commit_success.txt"
METADATA_FILE = "_CHECKPOINT_METADATA"


class Damaged(UserError):
    """A checkpoint is incomplete, or no longer holds what was saved."""


class _Manager(ocp.CheckpointManager):
    def reached_preemption(self, step: int) -> bool:
        """Only `stop_requests` may poll JAX for preemption: a second poll would lose the signal."""
        return False


@dataclasses.dataclass
class _Rotation:
    """Orbax's preservation policy: the steps that were saved last, and the newest healthy one."""

    keep: int
    healthy: dict[int, bool] = dataclasses.field(default_factory=dict)

    def newest_healthy(self, steps: Sequence[int]) -> int | None:
        return max(filter(self.healthy.get, steps), default=None)

    def should_preserve(self, checkpoints: Sequence[Any], **_: Any) -> list[bool]:
        steps = [each.step for each in checkpoints]
        kept = {*steps[-self.keep :], self.newest_healthy(steps)}
        return [step in kept for step in steps]


class Checkpoints(contextlib.AbstractContextManager["Checkpoints"]):
    """A workdir's checkpoints, read-only if `keep` is zero. Every host makes the same calls."""

    # Orbax's hosts confuse the barriers of two saves that overlap, even in different folders.
    _saving: ClassVar["Checkpoints | None"] = None

    def __init__(
        self, workdir: epath.Path, keep: int = 0, check_lock: Callable[[], None] = lambda: None
    ) -> None:
        self.folder, self.keep = workdir / "checkpoints", keep
        self._check_lock = check_lock
        self._failure: Exception | None = None
        self._rotation = _Rotation(keep)
        if keep:
            self._wait_for_others()
        options = ocp.CheckpointManagerOptions(
            preservation_policy=self._rotation,
            create=bool(keep),
            cleanup_tmp_directories=bool(keep),
            lightweight_initialize=True,  # Or it would read steps that a trainer may be deleting.
        )
        handler = ocp.PyTreeCheckpointHandler()
        handlers = ocp.handlers.create_default_handler_registry(default=handler)
        with self._writing() if keep else contextlib.nullcontext():
            self._manager = _Manager(self.folder, options=options, handler_registry=handlers)
        storage_errors.retried(self._confirm_steps)
        if keep:
            self._find_healthy()

    def __exit__(self, *exception: object) -> None:
        if Checkpoints._saving is self:
            Checkpoints._saving = None
        # After a failure the other hosts may never finish their part of a save.
        if exception[0] is None or jax.process_count() == 1:
            with self._writing():
                self._manager.close()

    def steps(self) -> list[int]:
        return sorted(self._manager.all_steps())

    def newest_healthy(self) -> int | None:
        """The newest step that passed its health check. Rotation spares it."""
        return self._rotation.newest_healthy(self.steps())

    def save(self, step: int, state: Table, metadata: Mapping[str, Any] | None = None) -> None:
        """Returns once the arrays have left the devices. `metadata` is any JSON."""
        shares = hosts.gather(arrays.local_checksums(state))
        for name in state:
            if not all(share[name][0] for share in shares):
                raise Diverged(f"{name} is not finite at step {step}.")
        sums = {name: sum(share[name][1] for share in shares) % 2**32 for name in state}
        metadata = {**(metadata or {}), "checksums": sums}
        self._wait_for_others()
        self.wait()
        Checkpoints._saving = self
        self._rotation.healthy[step] = bool(metadata.get("healthy"))
        self._check_lock()
        with self._writing():
            request = ocp.args.PyTreeSave(state)
            self._manager.save(step, args=request, force=True, custom_metadata=metadata)

    def wait(self) -> None:
        """Raises if a save has failed in the background. Any thread may call it."""
        if self._failure:  # Orbax raises a failure only once in each thread.
            raise self._failure
        try:
            with self._writing():
                self._manager.wait_until_finished()
        except Exception as error:
            self._failure = error
            raise

    def check(self) -> None:
        """Raises if the lock is lost or a save has failed, and waits for nothing."""
        self._check_lock()
        # Orbax's own check takes the error away, and old steps are then deleted as after a success.
        if Checkpoints._saving is self and not self._manager.is_saving_in_progress():
            self.wait()
            Checkpoints._saving = None

    def metadata(self, step: int) -> dict[str, Any]:
        """What `save` was given with this step, and the arrays' "checksums"."""

        def read() -> dict[str, Any]:
            metadata = _read_metadata(self.folder / str(step))
            return {**metadata, "checksums": metadata["checksums"]}  # Without them it is damaged.

        return self._read(step, read)

    def restore(self, step: int, shapes: Table) -> Table:
        """NumPy arrays for the names in `shapes`, whatever devices saved them."""
        sums = self.metadata(step)["checksums"]
        added = {
            name: np.zeros(each.shape, each.dtype)
            for name, each in shapes.items()
            if migrations.starts_as_zeros(name, sums)
        }
        shapes = {name: each for name, each in shapes.items() if name not in added}
        saved = {migrations.array_name(name, sums): shape for name, shape in shapes.items()}
        request = ocp.args.PyTreeRestore(
            dict.fromkeys(saved, 0),
            restore_args=dict.fromkeys(saved, ocp.RestoreArgs(restore_type=np.ndarray)),
            partial_restore=True,
        )
        found = self._read(step, lambda: self._manager.restore(step, args=request))
        if problem := arrays.shape_mismatch(saved, found):
            raise UserError(f"{self.folder / str(step)} does not fit its config.json: {problem}.")
        for name in saved:
            if arrays.checksum(found[name]) != sums.get(name):
                raise self._damaged(step, f"{name} is not what was saved")
        return added | {name: found[stored] for name, stored in zip(shapes, saved, strict=True)}

    def discard(self, *steps: int) -> None:
        """Deletes those of `steps` that are saved."""
        self.wait()
        for step in self.steps():
            if step in steps:
                self._check_lock()
                self._manager.delete(step)

    def _wait_for_others(self) -> None:
        """A failure of another folder's save is raised only once, so that this one can be tried."""
        saving, Checkpoints._saving = Checkpoints._saving, None
        if saving:
            saving.wait()

    def _find_healthy(self) -> None:
        for step in reversed(self.steps()):
            with contextlib.suppress(Damaged):
                if self.metadata(step).get("healthy"):
                    self._rotation.healthy[step] = True
                    return

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with storage_errors.writing(self.folder.parent):
                yield
        except (TimeoutError, FileExistsError, FileNotFoundError) as error:
            # In an outage Orbax times out, or is told that its own new folder is not there.
            if files.is_remote(self.folder):
                plain = storage_errors.explain(error) or storage_errors.unavailable(self.folder)
                raise plain from error
            raise

    def _confirm_steps(self) -> None:
        """Raises if Orbax skipped a checkpoint in an outage, since the run would start anew."""
        if not files.is_remote(self.folder) or not self.folder.exists():
            return
        listed = {int(path.name) for path in self.folder.iterdir() if path.name.isdecimal()}
        unseen = listed - set(self.steps())
        if whole := {each for each in unseen if (self.folder / str(each) / _COMMIT_FILE).exists()}:
            self._manager.reload()
            if whole - set(self.steps()):
                raise storage_errors.unavailable(self.folder)

    def _read(self, step: int, read: Callable[[], Any]) -> Any:
        def attempt() -> Any:
            if files.is_remote(self.folder):
                # An outage can look like a missing folder, so damage has to show twice.
                with contextlib.suppress(FileNotFoundError, KeyError, ValueError):
                    return read()
            try:
                return read()
            except Exception:
                self.folder.exists()  # In an outage, this raises the true error.
                raise

        try:
            return storage_errors.retried(attempt)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0][:160]
            raise storage_errors.explain(error) or self._damaged(step, cause) from error

    def _damaged(self, step: int, cause: str) -> Damaged:
        earlier = [each for each in self.steps() if each < step]
        cure = (
            f"Move it out of that folder to go on from step {earlier[-1]}."
            if earlier
            else "Choose another --workdir to start afresh."
        )
        return Damaged(f"The checkpoint {self.folder / str(step)} is damaged ({cause}). {cure}")


def saved_steps(workdir: epath.Path) -> list[int]:
    """The saved steps as the first host lists them, since a trainer may add one at any time."""
    if not hosts.run_on_first((workdir / "checkpoints").exists):
        return []
    with Checkpoints(workdir) as checkpoints:
        return hosts.run_on_first(checkpoints.steps)


def read_all_metadata(workdir: epath.Path) -> dict[int, dict[str, Any]]:
    """Each whole checkpoint's metadata, less its config and checksums. One host may call it.

    It passes over one that is damaged, or that another job is deleting.
    """
    folder, found = workdir / "checkpoints", {}
    for path in folder.iterdir() if folder.exists() else ():
        if path.name.isdecimal() and (not files.is_remote(path) or (path / _COMMIT_FILE).exists()):
            with contextlib.suppress(FileNotFoundError, ValueError, KeyError):
                found[int(path.name)] = _read_metadata(path) | {"config": None, "checksums": None}
    return dict(sorted(found.items()))


def _read_metadata(checkpoint: epath.Path) -> dict[str, Any]:
    # Orbax's own reader takes a file that it cannot fetch for an empty one.
    content = files.read_if_present(checkpoint / METADATA_FILE)
    if content is None:
        raise FileNotFoundError(f"it has no {METADATA_FILE}")
    return migrations.checkpoint(json.loads(content)["custom_metadata"])
