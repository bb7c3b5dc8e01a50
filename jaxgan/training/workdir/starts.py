"""starts/: a file for each job that began in a workdir, so that two jobs never write the same."""

import datetime
import importlib.metadata
import json
import platform
import shlex
import uuid
from collections.abc import Sequence
from typing import Any

import jax
from etils import epath

from jaxgan.devices import Devices
from jaxgan.io import files
from jaxgan.version import __version__

_LIBRARIES = ("jax", "flax", "optax", "orbax-checkpoint", "numpy")


def record(
    workdir: epath.Path,
    command: Sequence[str],
    mode: str,
    step: int,
    devices: Devices,
    changes: Sequence[str],
) -> None:
    now = datetime.datetime.now(datetime.UTC)
    versions = {"jaxgan": __version__, "python": platform.python_version()}
    start = {
        "time": now.isoformat(timespec="seconds"),
        "command": shlex.join(command),
        "mode": mode,
        "step": step,
        "versions": versions | {name: importlib.metadata.version(name) for name in _LIBRARIES},
        "devices": {"count": devices.count, "kind": devices.kind, "hosts": jax.process_count()},
        "changes": [line.strip() for line in changes],
    }
    name = f"{now:%Y%m%d-%H%M%S-%f}-{uuid.uuid4().hex[:6]}.json"
    files.write_json(workdir / "starts" / name, start)


def read(workdir: epath.Path) -> list[dict[str, Any]]:
    """Every start, the first one first."""
    folder = workdir / "starts"
    paths = sorted(folder.iterdir()) if folder.exists() else []
    return [json.loads(path.read_bytes()) for path in paths if path.suffix == ".json"]
