"""Times the way from SIGTERM to a committed checkpoint, against a save and two steps.

    python -m benchmarks.preemption [--trials 5]

A small SAGAN trains in this process, on disk. A thread sends the signal at a random moment, among
the steps or in an evaluation whose step has no checkpoint.
"""

import argparse
import contextlib
import itertools
import json
import os
import pathlib
import random
import signal
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jaxgan
from benchmarks import commands
from jaxgan import interruption
from jaxgan.training.loop import Loop
from jaxgan.training.program import Program
from jaxgan.training.workdir.checkpoints import METADATA_FILE

NEVER = 10**6
SETTINGS = {"steps": NEVER, "checkpoint_every": NEVER, "sample_every": NEVER, "log_every": 8}
SETTINGS |= {"eval.samples": NEVER}
WARM_UP = 18  # Steps, or batches of an evaluation, before the clock for the signal starts.


@contextlib.contextmanager
def before(owner: object, method: str, action: Callable[[], object]) -> Iterator[None]:
    original = getattr(owner, method)

    def watched(*arguments: Any) -> Any:
        action()
        return original(*arguments)

    with mock.patch.object(owner, method, watched):
        yield


def trial(workdir: pathlib.Path, evaluating: bool, delay: float) -> dict[str, float]:
    """Seconds from the signal to the save's start, and from there to the commit."""
    times: dict[str, float] = {}

    def terminate() -> None:
        times["signal"] = time.time()
        os.kill(os.getpid(), signal.SIGTERM)

    def count() -> None:
        if next(calls) == WARM_UP:
            threading.Timer(delay, terminate).start()

    calls = itertools.count()
    config = jaxgan.load_config(
        "sagan.py:quick", SETTINGS | {"eval_every": 1 if evaluating else NEVER}
    )
    with (
        before(interruption, "check", count) if evaluating else before(Program, "step", count),
        before(Program, "finalize", lambda: times.update(finalize=time.time())),
        before(Loop, "_stop", lambda: times.update(stop=time.time())),
        contextlib.suppress(jaxgan.Stopped),
    ):
        jaxgan.train(config, workdir)
    (metadata,) = workdir.glob(f"checkpoints/*/{METADATA_FILE}")
    committed = json.loads(metadata.read_text())["commit_timestamp_nsecs"] / 1e9
    # Among the steps, the save begins with the standing statistics. An evaluation has them.
    began = times["stop" if evaluating else "finalize"]
    return {"wait": began - times["signal"], "save": committed - began}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5)
    trials, chance = parser.parse_args().trials, random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        root = pathlib.Path(scratch)
        found = {
            name: [
                trial(root / f"{name} {number}", name == "evaluating", chance.uniform(0, 1.5))
                for number in range(trials)
            ]
            for name in ("training", "evaluating")
        }
        rates = [commands.logged(each, "steps_per_second")[1] for each in root.glob("training *")]
    step = 1 / statistics.median(rates)
    print(f"On {commands.hardware()}, a step takes {step:.2f} s.")
    for name, results in found.items():
        wait = max(each["wait"] for each in results)
        save = statistics.median(each["save"] for each in results)
        print(
            f"While {name}: the save began after at most {wait:.2f} s ({wait / step:.1f} steps), "
            f"and was committed {save:.2f} s later."
        )


if __name__ == "__main__":
    main()
