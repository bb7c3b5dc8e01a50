"""Writing another program's networks as a workdir."""

from etils import epath

from jaxgan.io import files, outputs
from jaxgan.training.workdir import arrays, guard
from jaxgan.training.workdir.checkpoints import Checkpoints
from jaxgan.training.workdir.manifest import Manifest

_FILES = r"config\.json|checkpoints/.*"


def check_folder(out: epath.PathLike) -> None:
    """Refuses a folder that `write_workdir` could not fill, before the slow reading."""
    outputs.check_folder(out, _FILES)
    guard.check_name(files.absolute(out))


def write_workdir(out: epath.PathLike, manifest: Manifest, step: int, state: arrays.Table) -> None:
    folder = files.absolute(out)
    with outputs.filling(out, _FILES), Checkpoints(folder, keep=1) as checkpoints:
        checkpoints.save(step, state)
        checkpoints.wait()
        manifest.write(folder)
