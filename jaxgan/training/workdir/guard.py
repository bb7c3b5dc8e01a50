"""Whether a job may write in a folder: only if it is empty or is this run's."""

import os
import shlex

from etils import epath
from ml_collections import ConfigDict

from jaxgan.errors import UserError
from jaxgan.io import files, inputs, outputs, storage, storage_errors
from jaxgan.training.cluster import hosts
from jaxgan.training.workdir import resuming
from jaxgan.training.workdir.checkpoints import saved_steps
from jaxgan.training.workdir.jsonl import JsonlWriter
from jaxgan.training.workdir.manifest import Manifest

_SAVED = ".saved"
# Files like those that a run writes, to see whether a source would take them in.
_PROBES = ("config.json", "samples/samples_0000001.png", "samples/sample_0000001.txt")


def check_place(workdir: epath.Path) -> None:
    """Refuses a path that can be no workdir. Every host calls it first."""
    check_name(workdir)
    storage_errors.retried(workdir.exists)  # Each host waits out an outage by itself.
    hosts.run_on_first(lambda: _check_not_in_use(workdir))


def accept(workdir: epath.Path, data: ConfigDict) -> None:
    """Refuses a folder in which a job would do harm, and writes nothing. Every host calls it."""
    hosts.run_on_first(lambda: _check_folder(workdir, data))
    # The steps are listed again, since a trainer beside this job may just have saved its first.
    if (
        not saved_steps(workdir)
        and hosts.run_on_first(lambda: _has_had_checkpoints(workdir))
        and not saved_steps(workdir)
    ):
        raise UserError(
            f"The run in {workdir} has lost its checkpoints, and starting afresh would replace its "
            "metrics and best weights. Put checkpoints/ back, or choose another --workdir."
        )


def check_name(workdir: epath.Path) -> None:
    """Refuses a path that TensorStore misreads: it takes \\ for /, and gs:// paths for URLs."""
    for sign in "\\?#" if files.is_remote(workdir) else "\\":
        if sign in str(workdir):
            raise UserError(
                f"Checkpoints cannot be kept in {workdir}, because its path has a {sign} in it. "
                "Choose another name."
            )


def mark_saved(workdir: epath.Path) -> None:
    """Marks that the run has had checkpoints, of which a short run would leave no other sign."""
    if not (workdir / _SAVED).exists():
        files.write_bytes(workdir / _SAVED, b"")


def _check_not_in_use(workdir: epath.Path) -> None:
    if workdir.exists() and not storage.is_folder(str(workdir)):
        raise UserError(f"{workdir} is a file. Give --workdir a new or empty folder.")
    if owner := outputs.owner_of(workdir):
        cure = "Choose another --workdir."
        if Manifest.read(workdir):
            cure += (
                f" To start from its weights, add --config.warm_start={shlex.quote(str(workdir))}"
            )
        raise UserError(f"{workdir} is a part of the run, export or pack in {owner}. {cure}")


def _check_folder(workdir: epath.Path, data: ConfigDict) -> None:
    before = resuming.read_workdir(workdir)
    known = inputs.of_data(before.config.get("data", {})) if before else []
    for source in inputs.of_data(data):
        is_new = storage.absolute(source) not in map(storage.absolute, known)
        if is_new and any(inputs.covers(source, f"{workdir}/{probe}") for probe in _PROBES):
            raise UserError(
                f"The workdir {workdir} lies in the data ({source}), so the run's own files would "
                "be read as data. Choose a --workdir outside it."
            )
    # The manifest is read again, since a trainer beside this job may just have written it.
    if not before and (other := _first_file(workdir, data)) and not Manifest.read(workdir):
        raise UserError(
            f"{workdir} is not a jaxgan run, and is not empty: it holds {other}. "
            "Give --workdir a new or empty folder."
        )


def _first_file(workdir: epath.Path, data: ConfigDict) -> str:
    """Names a file in the workdir, other than config.json, caches and this job's own log."""
    index = data.get("index_dir")
    for name in storage.children(str(workdir)) if workdir.exists() else ():
        path = str(workdir / name)
        if name in ("config.json", "compiled/"):
            continue
        for file in storage.walk(path) if name.endswith("/") else [path]:
            if not (index and inputs.covers(index, file)) and not _is_stdout_or_stderr(file):
                return file.removeprefix(f"{workdir}/")
    return ""


def _is_stdout_or_stderr(path: str) -> bool:
    streams = [each for each in ("/dev/stdout", "/dev/stderr") if os.path.exists(each)]
    return os.path.exists(path) and any(os.path.samefile(path, each) for each in streams)


def _has_had_checkpoints(workdir: epath.Path) -> bool:
    """Tells a run whose checkpoints were removed from one that was killed before its first."""
    if not (before := Manifest.read(workdir)):
        return False
    # A trainer creates checkpoints/ before anything else.
    if (workdir / _SAVED).exists() or not (workdir / "checkpoints").exists():
        return bool(_first_file(workdir, before.config.get("data", {})))
    # Saves finish in order, so a later best step or log row proves that a checkpoint existed.
    first = min(before.config.checkpoint_every, before.config.steps)
    best = workdir / "best" / "checkpoints"
    names = [path.name for path in best.iterdir()] if best.exists() else []
    if any(int(name) >= first for name in names if name.isdecimal()):
        return True
    return any(row["step"] > 2 * first for row in JsonlWriter(workdir).rows())
