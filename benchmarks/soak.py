"""Kills a trainer at random moments, and checks that it ends as an unbroken one does.

    python -m benchmarks.soak [--kills 30]

Most kills land while it trains, saves or evaluates; some while it starts and restores.
"""

import argparse
import pathlib
import random
import signal
import subprocess
import tempfile
import time

import numpy as np

from benchmarks import commands
from jaxgan.devices import Devices
from jaxgan.training import arrays
from jaxgan.training.checkpoints import Checkpoints
from jaxgan.training.manifest import Manifest

SETTINGS = {
    "data.source": commands.ROOT / "LICENSE",
    "batch_size": 8,
    "data.window": 32,
    "model.units": 64,
    "model.dropout": 0.1,
    "log_every": 10,
    "checkpoint_every": 30,
    "eval_every": 90,
    "eval.batch_size": 8,
    "keep_checkpoints": 2,
}


def interrupt(command: list[str], chance: random.Random) -> str:
    """Starts the trainer, ends it, and says how."""
    cue = "Parameters:" if chance.random() < 0.2 else "steps/s"
    ending = signal.SIGTERM if chance.random() < 0.25 else signal.SIGKILL
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=commands.ROOT) as trainer:
        said = []
        for line in trainer.stderr or ():
            said.append(line)
            if cue in line:
                break
        time.sleep(chance.uniform(0, 1))
        trainer.send_signal(ending)
        said.append(trainer.communicate()[1])
    if trainer.returncode not in (75, -ending):
        raise SystemExit(f"The trainer ended by itself ({trainer.returncode}):\n{''.join(said)}")
    return ending.name


def final_state(workdir: pathlib.Path) -> arrays.Table:
    shapes = arrays.by_name(Manifest.read(workdir).task(Devices.of()).state_shapes)
    with Checkpoints(workdir) as checkpoints:
        return checkpoints.restore(checkpoints.steps()[-1], shapes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    chance = random.Random(args.seed)
    with tempfile.TemporaryDirectory() as scratch:
        broken, unbroken = pathlib.Path(scratch, "broken"), pathlib.Path(scratch, "unbroken")
        endless = commands.train_command("char_lstm.py", broken, SETTINGS | {"steps": 10**6})
        for kill in range(1, args.kills + 1):
            ending = interrupt(endless, chance)
            saved = [int(p.name) for p in broken.glob("checkpoints/*") if p.name.isdigit()]
            note = ", in mid-save" * any(broken.glob("checkpoints/*tmp*"))
            print(f"{kill}: {ending}{note}; newest checkpoint {max(saved, default=0)}", flush=True)

        settings = SETTINGS | {"steps": (max(saved, default=0) // 90 + 2) * 90}
        for workdir in (broken, unbroken):
            commands.measure(commands.train_command("char_lstm.py", workdir, settings))
        ours, wanted = final_state(broken), final_state(unbroken)
        differing = [name for name in wanted if not np.array_equal(ours[name], wanted[name])]
        if commands.logged(broken, "eval/loss") != commands.logged(unbroken, "eval/loss"):
            differing.append("the logged eval/loss")
    if differing:
        raise SystemExit(f"These differ from the unbroken run's: {', '.join(differing)}")
    print(
        f"After {args.kills} kills, step {settings['steps']} is bit-identical to an unbroken run's."
    )


if __name__ == "__main__":
    main()
