"""Asynchronous Orbax checkpoints. None is saved unless finite, or restored unless whole."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from jaxgan.data import storage_errors
from jaxgan.errors import Diverged, UserError
from jaxgan.training import arrays, hosts
from jaxgan.training.arrays import Table


class Damaged(UserError):
    """A checkpoint is incomplete, or no longer holds what was saved."""


class _Manager(ocp.CheckpointManager):
    def reached_preemption(self, step: int) -> bool:
        """`stopping` asks JAX that. A second caller, with other numbers, would lose the signal."""
        return False


class Checkpoints:
    """Every host makes the same calls. With `keep` of zero it only reads."""

    # Orbax's hosts confuse the barriers of two saves that overlap, even in different folders.
    _saving: ClassVar["Checkpoints | None"] = None

    def __init__(self, workdir: epath.Path, keep: int = 0) -> None:
        self.folder = workdir / "checkpoints"
        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(keep or None),
            create=bool(keep),
            cleanup_tmp_directories=bool(keep),
        )
        handlers = ocp.handlers.create_default_handler_registry(
            default=ocp.PyTreeCheckpointHandler()
        )
        self._manager = _Manager(self.folder, options=options, handler_registry=handlers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if Checkpoints._saving is self:
            Checkpoints._saving = None
        # After a failure the other hosts may never finish their part of a save.
        if exception[0] is None or jax.process_count() == 1:
            self._manager.close()

    def steps(self) -> list[int]:
        return sorted(self._manager.all_steps())

    def save(self, step: int, state: Table, notes: Mapping[str, Any] | None = None) -> None:
        """Returns once the arrays have left the devices. `notes` is any JSON."""
        shares = hosts.gather({name: arrays.audit(array) for name, array in state.items()})
        for name in state:
            if not all(share[name][0] for share in shares):
                raise Diverged(f"{name} is not finite at step {step}.")
        sums = {name: sum(share[name][1] for share in shares) % 2**32 for name in state}
        notes = {**(notes or {}), "checksums": sums}
        if Checkpoints._saving:
            Checkpoints._saving.wait()
        Checkpoints._saving = self
        self._manager.save(step, args=ocp.args.PyTreeSave(state), force=True, custom_metadata=notes)

    def wait(self) -> None:
        self._manager.wait_until_finished()

    def check(self) -> None:
        """Raises the error of a save that has failed in the background."""
        self._manager.check_for_errors()

    def notes(self, step: int) -> dict[str, Any]:
        try:
            notes = dict(self._manager.metadata(step).custom_metadata or {})
            notes["checksums"]
        except Exception as error:
            raise self._unreadable(step, error) from error
        return notes

    def restore(self, step: int, shapes: Table) -> Table:
        """NumPy arrays for the names in `shapes`, whatever devices saved them."""
        sums = self.notes(step)["checksums"]
        request = ocp.args.PyTreeRestore(
            dict.fromkeys(shapes, 0),
            restore_args=dict.fromkeys(shapes, ocp.RestoreArgs(restore_type=np.ndarray)),
            partial_restore=True,
        )
        try:
            found = self._manager.restore(step, args=request)
        except Exception as error:
            raise self._unreadable(step, error) from error
        if problem := arrays.misfit(shapes, found):
            raise UserError(f"{self.folder / str(step)} does not fit its config.json: {problem}.")
        for name in shapes:
            if arrays.checksum(found[name]) != sums.get(name):
                raise self._damaged(step, f"{name} is not what was saved")
        return {name: found[name] for name in shapes}

    def discard_after(self, step: int) -> None:
        self.wait()
        for later in self.steps():
            if later > step:
                self._manager.delete(later)

    def _unreadable(self, step: int, error: Exception) -> UserError:
        cause = str(error).strip().partition("\n")[0][:160]
        return storage_errors.explain(error) or self._damaged(step, cause)

    def _damaged(self, step: int, cause: str) -> Damaged:
        earlier = [each for each in self.steps() if each < step]
        cure = f"go on from step {earlier[-1]}" if earlier else "start afresh"
        return Damaged(
            f"The checkpoint {self.folder / str(step)} is damaged ({cause}). "
            f"Move it out of that folder to {cure}."
        )
