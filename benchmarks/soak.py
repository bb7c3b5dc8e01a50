"""Ends a trainer at random moments, and checks that it finishes as an unbroken one does.

    python -m benchmarks.soak [--rounds 100]

The data and the workdir are in a bucket on loopback. Each round ends by SIGKILL, by SIGTERM, or by
an outage in which every request fails. Most land while it trains, saves or evaluates; some while
it starts and restores.
"""

import argparse
import collections
import os
import pathlib
import random
import signal
import tempfile
import time

from benchmarks import commands
from tests import runs
from tests.fake_gcs import FakeGcs
from tests.training import forked
from tests.training.processes import download

RUN = "gs://bucket/run"
SETTINGS = {
    "data.source": "gs://bucket/text.txt",
    "batch_size": 8,
    "data.window": 32,
    "model.units": 64,
    "model.dropout": 0.1,
    "log_every": 10,
    "checkpoint_every": 20,
    "eval_every": 30,
    "sample_every": 10**6,
    "eval.batch_size": 8,
    "keep_checkpoints": 2,
}
STATUSES = {"SIGKILL": -signal.SIGKILL, "SIGTERM": 75, "outage": 75}


def arguments(workdir: str, steps: int) -> list[str]:
    return [
        "--config=char_lstm.py",
        f"--workdir={workdir}",
        *runs.flags(SETTINGS | {"steps": steps}),
    ]


def interrupt(gcs: FakeGcs, ending: str, chance: random.Random) -> None:
    cue, delay = ("Training on", 1) if chance.random() < 0.25 else ("steps/s", 2.5)
    with forked.Trainer(arguments(RUN, 10**6)) as trainer:
        trainer.wait_until(lambda: cue in trainer.log)
        time.sleep(chance.uniform(0, delay))
        if ending == "outage":
            gcs.fail(503)
        else:
            os.kill(trainer.process.pid, signal.Signals[ending])
        log = trainer.ends_with(STATUSES[ending])
        assert "Traceback" not in log, log
    gcs.recover()


def saved_steps(gcs: FakeGcs) -> tuple[int, bool]:
    """The newest whole checkpoint, and whether there is a partial one."""
    names = [name for name in gcs.names(f"{RUN}/checkpoints") if name[:1].isdigit()]
    steps = {int(name.split("/")[0]) for name in names}
    whole = {step for step in steps if f"{step}/commit_success.txt" in names}
    return max(whole, default=0), steps != whole


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", "--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    chance = random.Random(args.seed)
    endings = chance.choices(list(STATUSES), weights=(2, 1, 2), k=args.rounds)
    with tempfile.TemporaryDirectory() as scratch, FakeGcs(scratch) as gcs:
        gcs.put(str(SETTINGS["data.source"]), (commands.ROOT / "LICENSE").read_bytes())
        forked.prepare(gcs.environment() | {"JAXGAN_CACHE": scratch})
        newest = 0
        for number, ending in enumerate(endings, 1):
            interrupt(gcs, ending, chance)
            before, (newest, partial) = newest, saved_steps(gcs)
            print(f"{number}: {ending}{', in mid-save' * partial}; saved {newest}", flush=True)
            assert newest >= before, "A checkpoint was lost."

        steps = (newest // 60 + 2) * 60
        broken, unbroken = pathlib.Path(scratch, "broken"), pathlib.Path(scratch, "unbroken")
        for workdir in (RUN, str(unbroken)):
            with forked.Trainer(arguments(workdir, steps)) as trainer:
                trainer.ends_with(0)
        download(gcs, RUN, broken)
        runs.assert_identical(runs.saved_state(broken), runs.saved_state(unbroken))
        assert runs.logged(broken, "eval/loss") == runs.logged(unbroken, "eval/loss")
        assert runs.logged(broken, "loss").items() >= runs.logged(unbroken, "loss").items()
        runs.saved_state(broken / "best")  # It is whole, by its checksums.
    counts = ", ".join(f"{count} x {name}" for name, count in collections.Counter(endings).items())
    print(f"After {counts}, step {steps} is bit-identical to an unbroken run's.")


if __name__ == "__main__":
    main()
