"""The check that a checkpoint restores exactly what was saved."""

import tempfile
import uuid

import numpy as np

from jaxgan.io import files
from jaxgan.selftest.checks import Check, run_check, skip
from jaxgan.selftest.trials import Trial
from jaxgan.training.cluster import hosts
from jaxgan.training.workdir import arrays
from jaxgan.training.workdir.checkpoints import Checkpoints, Damaged

_NAME = "checkpoint: restored against saved"


def check_checkpoint(trial: Trial, scratch: str | None) -> Check:
    """Works in a new folder inside `scratch`, and removes it afterwards."""
    parent = files.absolute(scratch or tempfile.gettempdir())
    folder = parent / hosts.run_on_first(lambda: f"jaxgan-selftest-{uuid.uuid4().hex}")

    def changed_fractions() -> dict[str, float]:
        state = arrays.flatten(trial.initial_state())
        try:
            with Checkpoints(folder, keep=1) as checkpoints:
                checkpoints.save(1, state)
                checkpoints.wait()
                restored = arrays.flatten(trial.program.place(checkpoints.restore(1, state)))
        except Damaged as error:
            return {str(error): 1.0}
        found, wanted = trial.devices.fetch((restored, state))
        return {name: float(np.mean(found[name] != wanted[name])) for name in wanted}

    hosts.run_on_first(lambda: files.write_bytes(folder / "probe", b""))
    try:
        if not all(hosts.gather((folder / "probe").exists())):
            return skip(_NAME, "the hosts share no folder; give --scratch=gs://BUCKET/FOLDER")
        return run_check(_NAME, 0, changed_fractions)
    finally:
        if hosts.is_first():
            folder.rmtree()
