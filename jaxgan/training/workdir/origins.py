"""The weights of others that a model began from, through any number of warm starts."""

import contextlib

from jaxgan.errors import UserError
from jaxgan.settings import classifier, paths
from jaxgan.training.workdir.manifest import Manifest, read_model_manifest

SNAPSHOT, TFGAN, TORCH, UNKNOWN = "snapshot", "tfgan", "torch", paths.WITHHELD


def of(manifest: Manifest) -> list[str]:
    """Each is a public name on Hugging Face, a kind of import, or `UNKNOWN`. None is private."""
    config = manifest.config
    if manifest.origins is not None:
        return list(manifest.origins)
    if manifest.imported:
        is_snapshot = config.model.get("blocks") == "stylegan2"
        return [TORCH if config.task != "gan" else SNAPSHOT if is_snapshot else TFGAN]
    if config.warm_start:
        with contextlib.suppress(UserError, OSError, RecursionError):
            return of(read_model_manifest(config.warm_start))
        return [UNKNOWN]
    if config.task == "classifier" and (source := classifier.weights_source(config)):
        return [paths.public({"warm_start": source})["warm_start"]]
    return []
