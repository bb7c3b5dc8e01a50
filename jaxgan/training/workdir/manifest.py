"""config.json: what a workdir or an export holds, and how to rebuild its model."""

import copy
import dataclasses
import json
import shlex

from etils import epath
from ml_collections import ConfigDict

from jaxgan.devices import Devices
from jaxgan.errors import UserError
from jaxgan.io import files, storage
from jaxgan.registry import TASKS
from jaxgan.settings import images, loading
from jaxgan.tasks.base import Facts, Task
from jaxgan.version import __version__

FORMAT_VERSION = 3
_NAME = "config.json"


@dataclasses.dataclass(frozen=True)
class Manifest:
    config: ConfigDict
    facts: Facts
    kind: str = "workdir"  # Or an export's format.
    step: int | None = None  # Of an export.
    rollbacks: int = 0
    imported: bool = False  # Only the sizes of such a run are known, not its data or settings.

    @classmethod
    def read(cls, folder: epath.Path) -> "Manifest | None":
        path = folder / _NAME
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
            config = loading.from_stored(stored["config"])
            if "input_version" in config.get("data", {}):
                config.data.input_version = stored["config"]["data"].get("input_version", 1)
            facts = stored["data"]
            # Before it was marked, an imported run was the one kind of GAN with no fingerprint.
            imported = stored.get("imported", config.task == "gan" and "fingerprint" not in facts)
            return cls(config, facts, stored["kind"], stored["step"], stored["rollbacks"], imported)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(
                f"{path} is damaged, or is not jaxgan's ({error!r}). Name another folder."
            ) from error

    def write(self, folder: epath.Path) -> None:
        stored = {
            "format_version": FORMAT_VERSION,
            "jaxgan_version": __version__,
            "kind": self.kind,
            "step": self.step,
            "rollbacks": self.rollbacks,
            "imported": self.imported,
            "config": self.config.to_dict(),
            "data": self.facts,
        }
        files.write_json(folder / _NAME, stored)

    def task(self, devices: Devices) -> Task:
        return TASKS[self.config.task](self.config, self.facts, devices)


def with_stored_versions(config: ConfigDict, workdir: epath.Path) -> ConfigDict:
    """A copy of `config` with the stored run's `revision` and, if unset, `data.input_version`."""
    config, before = copy.deepcopy(config), Manifest.read(workdir)
    if before:
        config.revision = min(config.revision, before.config.revision)
    if config.get("data", {}).get("input_version") == 0:
        stored = before.config.get("data", {}).get("input_version") if before else 0
        config.data.input_version = stored or images.NEWEST_INPUT_VERSION
    return config


def with_inherited_sizes(config: ConfigDict, workdir: epath.Path | None = None) -> ConfigDict:
    """A copy of `config` with the sizes that it leaves to its warm start."""

    def earlier() -> tuple[ConfigDict, Facts]:
        # A stored run knows them itself, and must resume even if its warm start is gone.
        found = Manifest.read(workdir) if workdir else None
        if not found or found.config.warm_start != config.warm_start:
            found = read_model_manifest(config.warm_start)
        return found.config, found.facts

    config = copy.deepcopy(config)
    TASKS[config.task].inherit_sizes(config, earlier)
    loading.check(config)
    return config


def read_model_manifest(path: epath.PathLike) -> Manifest:
    folder = files.absolute(path)
    is_folder = storage.is_folder(str(folder))
    if not is_folder and folder.suffix == ".pkl":
        raise UserError(
            f"{path} is not a jaxgan workdir or export. If it is a StyleGAN2 snapshot, run "
            f"`jaxgan import-stylegan {shlex.quote(str(path))} --out DIR`, and name DIR here."
        )
    manifest = Manifest.read(folder) if is_folder else None
    if not manifest:
        raise UserError(
            f"{path} is not a jaxgan workdir or export: "
            + ("it has no config.json." if is_folder else "there is no such folder.")
        )
    return manifest
