"""config.json: what a workdir or an export holds, and how to rebuild its model."""

import dataclasses
import json
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.io import files, storage
from jaxgan.registry import TASKS
from jaxgan.settings import loading, paths
from jaxgan.tasks.base import Facts, Task
from jaxgan.training.workdir import migrations
from jaxgan.version import __version__

FORMAT_VERSION = 4
FILE_NAME = "config.json"
_PLAIN_FIELDS = ["kind", "step", "rollbacks", "imported", "recipe", "mode", "scores", "code"]
_PLAIN_FIELDS += ["migrated"]


@dataclasses.dataclass(frozen=True)
class Manifest:
    config: ConfigDict
    facts: Facts
    kind: str = "workdir"  # Or an export's format.
    step: int | None = None  # Of an export.
    rollbacks: int = 0
    imported: bool = False  # Only the sizes of such a run are known, not its data or settings.
    recipe: str | None = ""  # The packaged config that began the run; None if that is not known.
    mode: str = "train_and_eval"  # Of the trainer that started last.
    scores: bool = False  # Whether that trainer scores, and so writes in best/.
    code: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # See `own_code.describe`.
    migrated: Sequence[str] = ()  # Keys that a migration has set, which no user's config knows.
    origins: Sequence[str] | None = None  # See `origins.of`, which works them out if they are None.

    @classmethod
    def of_export(cls, task: Task, kind: str, step: int) -> "Manifest":
        """An export is made to be handed on, so its manifest holds nothing private."""
        config = loading.from_stored(paths.public(task.config.to_dict()))
        return cls(config, paths.public(task.facts), kind, step)

    @classmethod
    def read(cls, folder: epath.Path) -> "Manifest | None":
        """This needs none of the run's own code."""
        path = folder / FILE_NAME
        content = files.read_if_present(path)
        if content is None:
            return None
        try:
            stored = json.loads(content)
            if stored["format_version"] > FORMAT_VERSION:
                raise UserError(
                    f"{path} has format version {stored['format_version']}, but jaxgan "
                    f"{__version__} reads only up to {FORMAT_VERSION}. Upgrade jaxgan."
                )
            stored = migrations.manifest(stored)
            config = loading.from_stored(_located(stored["config"], stored["workdir"], folder))
            fields = {key: stored[key] for key in _PLAIN_FIELDS}
            return cls(config, stored["data"], **fields, origins=stored.get("origins"))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(
                f"{path} is damaged, or is not jaxgan's ({error!r}). Name another folder."
            ) from error

    def write(self, folder: epath.Path) -> None:
        is_workdir, settings = self.kind == "workdir", self.config.to_dict()
        stored = {
            "format_version": FORMAT_VERSION,
            "jaxgan_version": __version__,
            **{key: getattr(self, key) for key in _PLAIN_FIELDS},
            "origins": self.origins,
            "workdir": str(folder) if is_workdir else "",
            "config": paths.anchored(settings) if is_workdir else settings,
            "data": self.facts,
        }
        files.write_json(folder / FILE_NAME, stored)

    def task(self, devices: Devices) -> Task:
        return TASKS[self.config.task](self.config, self.facts, devices)


def _located(settings: paths.Settings, written_in: str, folder: epath.Path) -> paths.Settings:
    """`settings` with the paths at which their files are now."""
    if files.is_remote(folder) or files.is_remote(written_in):
        return settings
    if written_in:
        return paths.moved(settings, written_in, str(folder))
    return paths.anchored_in_any(settings, [".", *map(str, folder.parents)])


def inherit_sizes(config: ConfigDict, before: Manifest | None = None) -> None:
    """Fills in the sizes that `config` leaves to its warm start, if it leaves any."""
    if (task := TASKS[config.task]).inherits_sizes(config):
        # A stored run knows them itself, and must resume even if its warm start is gone.
        earlier = before or read_model_manifest(config.warm_start)
        task.take_sizes(config, earlier.config, earlier.facts)
        loading.check(config)


def read_model_manifest(path: epath.PathLike) -> Manifest:
    folder = files.absolute(path)
    is_folder = storage.is_folder(str(folder))
    if not is_folder and folder.suffix == ".pkl":
        raise UserError(
            f"{path} is not a jaxgan workdir or export. If it is a StyleGAN2 snapshot, run "
            f"`jaxgan import-stylegan {shlex.quote(str(path))} --out DIR`, and name DIR here."
        )
    if not is_folder and folder.suffix == ".pth":
        raise UserError(
            f"{path} is not a jaxgan workdir or export. If it is a generator of pix2pix or "
            f"CycleGAN, run `jaxgan import-torch {shlex.quote(str(path))} --out DIR`, and name DIR "
            "here."
        )
    manifest = Manifest.read(folder) if is_folder else None
    if not manifest:
        raise UserError(
            f"{path} is not a jaxgan workdir or export: "
            + ("it has no config.json." if is_folder else "there is no such folder.")
        )
    return manifest
