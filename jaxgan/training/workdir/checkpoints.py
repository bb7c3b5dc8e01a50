"""Asynchronous Orbax checkpoints. A save refuses non-finite arrays, and a restore damaged ones."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from jaxgan.errors import Diverged, UserError
from jaxgan.io import files, storage_errors
from jaxgan.training.cluster import hosts
from jaxgan.training.workdir import arrays
from jaxgan.training.workdir.arrays import Table

# Orbax's file names. On gs://, a checkpoint counts as complete once it has its COMMIT_FILE.
COMMIT_FILE = "commit_success.txt"
METADATA_FILE = "_CHECKPOINT_METADATA"


class Damaged(UserError):
    """A checkpoint is incomplete, or no longer holds what was saved."""


class _Manager(ocp.CheckpointManager):
    def reached_preemption(self, step: int) -> bool:
        """Only `stop_requests` may poll JAX for preemption: a second poll would lose the signal."""
        return False

    def _load_checkpoint_infos(self, *arguments: Any, **options: Any) -> Any:
        """A trainer beside this process may delete an old step while Orbax lists them."""
        for _ in range(3):
            with contextlib.suppress(FileNotFoundError):
                return super()._load_checkpoint_infos(*arguments, **options)
        return super()._load_checkpoint_infos(*arguments, **options)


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
        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(keep or None),
            create=bool(keep),
            cleanup_tmp_directories=bool(keep),
        )
        handler = ocp.PyTreeCheckpointHandler()
        handlers = ocp.handlers.create_default_handler_registry(default=handler)
        with self._writing() if keep else contextlib.nullcontext():
            self._manager = _Manager(self.folder, options=options, handler_registry=handlers)
        storage_errors.retried(self._confirm_steps)

    def __exit__(self, *exception: object) -> None:
        if Checkpoints._saving is self:
            Checkpoints._saving = None
        # After a failure the other hosts may never finish their part of a save.
        if exception[0] is None or jax.process_count() == 1:
            with self._writing():
                self._manager.close()

    def steps(self) -> list[int]:
        return sorted(self._manager.all_steps())

    def reload(self) -> None:
        """Takes notice of steps that were added or removed by other means."""
        self._manager.reload()
        self._confirm_steps()

    def save(self, step: int, state: Table, metadata: Mapping[str, Any] | None = None) -> None:
        """Returns once the arrays have left the devices. `metadata` is any JSON."""
        shares = hosts.gather(arrays.local_checksums(state))
        for name in state:
            if not all(share[name][0] for share in shares):
                raise Diverged(f"{name} is not finite at step {step}.")
        sums = {name: sum(share[name][1] for share in shares) % 2**32 for name in state}
        metadata = {**(metadata or {}), "checksums": sums}
        if Checkpoints._saving:
            Checkpoints._saving.wait()
        Checkpoints._saving = self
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
            # Orbax's own reader takes a file that it cannot fetch for an empty one.
            content = (self.folder / str(step) / METADATA_FILE).read_bytes()
            metadata = json.loads(content)["custom_metadata"]
            return {**metadata, "checksums": metadata["checksums"]}  # Without them it is damaged.

        return self._read(step, read)

    def restore(self, step: int, shapes: Table) -> Table:
        """NumPy arrays for the names in `shapes`, whatever devices saved them."""
        sums = self.metadata(step)["checksums"]
        request = ocp.args.PyTreeRestore(
            dict.fromkeys(shapes, 0),
            restore_args=dict.fromkeys(shapes, ocp.RestoreArgs(restore_type=np.ndarray)),
            partial_restore=True,
        )
        found = self._read(step, lambda: self._manager.restore(step, args=request))
        if problem := arrays.shape_mismatch(shapes, found):
            raise UserError(f"{self.folder / str(step)} does not fit its config.json: {problem}.")
        for name in shapes:
            if arrays.checksum(found[name]) != sums.get(name):
                raise self._damaged(step, f"{name} is not what was saved")
        return {name: found[name] for name in shapes}

    def discard_after(self, step: int) -> None:
        self.wait()
        for later in self.steps():
            if later > step:
                self._check_lock()
                self._manager.delete(later)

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
        if whole := {each for each in unseen if (self.folder / str(each) / COMMIT_FILE).exists()}:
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
