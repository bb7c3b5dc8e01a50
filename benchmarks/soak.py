"""Ends a trainer at random moments, and checks that it finishes as an unbroken one does.

    python -m benchmarks.soak [--rounds 100]

A small GAN's records and workdir are in a bucket on loopback. Each round ends by SIGKILL, by
SIGTERM, or by an outage in which every request fails. Most land while it trains, saves or
evaluates; some while it starts and restores.
"""

import argparse
import collections
import os
import pathlib
import random
import signal
import tempfile

from examples import own_network  # noqa: F401  (It registers the networks.)
from tests import runs
from tests.fake_gcs import FakeGcs
from tests.training import bucket_gan
from tests.training.processes import PATIENCE, download

RUN = "gs://bucket/run"
SETTINGS = {"log_every": 2, "checkpoint_every": 4, "eval_every": 6, "keep_checkpoints": 2}
STATUSES = {"SIGKILL": -signal.SIGKILL, "SIGTERM": 75, "outage": 75}


def arguments(workdir: str, steps: int) -> list[str]:
    return bucket_gan.gan_arguments(workdir, SETTINGS | {"steps": steps})


def interrupt(gcs: FakeGcs, ending: str, chance: random.Random) -> str:
    """Returns the log of a trainer that ends wrongly."""
    cue, most = ("Training on", 300) if chance.random() < 0.25 else ("steps/s", 600)
    with bucket_gan.trainer(arguments(RUN, 10**6), gcs.environment(), 1) as trainer:
        trainer.wait_until(lambda: cue in trainer.log)
        # Counting requests, and not seconds, spreads the moments alike on a busy machine.
        moment = gcs.requests + chance.randrange(most)
        trainer.wait_until(lambda: gcs.requests >= moment)
        if ending == "outage":
            gcs.fail(503)
        else:
            os.kill(trainer.process.pid, signal.Signals[ending])
        status, log = trainer.status(PATIENCE), trainer.log
    gcs.recover()
    return f"Status {status}:\n{log}" if status != STATUSES[ending] or "Traceback" in log else ""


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
        bucket_gan.put_records(gcs, pathlib.Path(scratch, "records"))
        caches = {"JAXGAN_CACHE": scratch, "JAX_COMPILATION_CACHE_DIR": f"{scratch}/compiled"}
        caches["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        os.environ.update(caches)
        newest = wrong = 0
        for number, ending in enumerate(endings, 1):
            if log := interrupt(gcs, ending, chance):
                wrong += 1
                print(log)
            before, (newest, partial) = newest, saved_steps(gcs)
            print(f"{number}: {ending}{', in mid-save' * partial}; saved {newest}", flush=True)
            assert newest >= before, "A checkpoint was lost."

        steps = (newest // 12 + 2) * 12
        broken, unbroken = pathlib.Path(scratch, "broken"), pathlib.Path(scratch, "unbroken")
        for workdir in (RUN, str(unbroken)):
            with bucket_gan.trainer(arguments(workdir, steps), gcs.environment(), 1) as trainer:
                assert trainer.status(None) == 0, trainer.log
        download(gcs, RUN, broken)
        runs.assert_identical(runs.saved_state(broken), runs.saved_state(unbroken))
        runs.assert_identical(*(runs.saved_state(each / "best") for each in (broken, unbroken)))
        for key in ("loss/critic", "eval/swd"):
            assert runs.logged(broken, key).items() >= runs.logged(unbroken, key).items(), key
    counts = ", ".join(f"{count} x {name}" for name, count in collections.Counter(endings).items())
    print(f"After {counts}, step {steps} is bit-identical to an unbroken run's.")
    assert not wrong, f"{wrong} rounds ended with a traceback or the wrong status."


if __name__ == "__main__":
    main()
