"""Running a command as a user would, with its time and memory."""

import dataclasses
import json
import os
import pathlib
import platform
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

ROOT = pathlib.Path(__file__).parents[1]


@dataclasses.dataclass(frozen=True)
class Outcome:
    seconds: float
    peak_gigabytes: float
    output: str


def measure(command: Sequence[str], variables: Mapping[str, str] | None = None) -> Outcome:
    began = time.perf_counter()
    environment = os.environ | dict(variables or {})
    with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE) as process:
        output = process.stdout.read().decode() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {' '.join(command)}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Outcome(time.perf_counter() - began, usage.ru_maxrss * unit / 1e9, output)


def train_command(
    config: str, workdir: os.PathLike | str, settings: Mapping[str, Any]
) -> list[str]:
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    return [
        sys.executable,
        "-m",
        "jaxgan.main",
        f"--config={config}",
        f"--workdir={workdir}",
        *flags,
    ]


def logged(workdir: os.PathLike | str, key: str) -> list[Any]:
    lines = (pathlib.Path(workdir) / "metrics.jsonl").read_text().splitlines()
    return [row[key] for row in map(json.loads, lines) if key in row]


def hardware() -> str:
    info = pathlib.Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{os.cpu_count()} cores of {names[0] if names else platform.processor()}"
