"""Times a config's steps through the real loop, and as bare compiled updates, in turn.

The bare steps run whenever the loop logs a line. All the time between them counts as the loop's.
"""

import argparse
import json
import logging
import tempfile
import time
from collections.abc import Callable

import jax
from ml_collections import ConfigDict

import jaxgan
from jaxgan.cli.flags.config_flags import take_overrides
from jaxgan.devices import Devices
from jaxgan.registry import TASKS
from jaxgan.training.cluster import allocator
from jaxgan.training.program import Program, enable_compilation_cache
from jaxgan.training.workdir.stored import starting_weights

ROUNDS = 12
WARM_UP_ROUNDS = 2


class Turns(logging.Handler):
    def __init__(self, bare_steps: Callable[[], None]) -> None:
        super().__init__()
        self.seconds: dict[str, list[float]] = {"loop": [], "bare": []}
        self._bare_steps = bare_steps
        self._since = time.perf_counter()

    def emit(self, record: logging.LogRecord) -> None:
        if "steps/s" in record.getMessage():
            self._lap("loop")
            self._bare_steps()
            self._lap("bare")

    def _lap(self, name: str) -> None:
        now = time.perf_counter()
        self.seconds[name].append(now - self._since)
        self._since = now


def bare_stepper(config: ConfigDict) -> Callable[[], None]:
    """Takes `log_every` steps on one batch, with a state of its own."""
    enable_compilation_cache()
    data = TASKS[config.task].open_data(config)
    program = Program(TASKS[config.task](config, data.facts, Devices.of()))
    state = program.initial_state(starting_weights(program.task))
    batch = program.task.devices.put(next(data.batches(0)))
    program.compile()

    def take_steps() -> None:
        nonlocal state
        for step in range(1, config.log_every + 1):
            state, _ = program.step(state, [batch] * program.batches_per_step, step)
        jax.block_until_ready(state)

    return take_steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--config", required=True)
    args, rest = parser.parse_known_args()
    config = jaxgan.load_config(args.config, take_overrides(rest)[0])
    config.steps = (WARM_UP_ROUNDS + ROUNDS) * config.log_every
    config.checkpoint_every = config.sample_every = config.eval_every = config.steps
    allocator.tune_for_cpu()  # As `jaxgan train` does.
    turns, logger = Turns(bare_stepper(config)), logging.getLogger("jaxgan")
    logger.setLevel(logging.INFO)
    logger.addHandler(turns)
    with tempfile.TemporaryDirectory() as workdir:
        jaxgan.train(config, workdir, "train")
    per_step = {
        name: [lap / config.log_every for lap in laps[WARM_UP_ROUNDS:]]
        for name, laps in turns.seconds.items()
    }
    print(json.dumps(per_step))


if __name__ == "__main__":
    main()
