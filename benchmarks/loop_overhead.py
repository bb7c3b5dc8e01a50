"""Times a config's steps through the real loop, and as bare compiled updates, in turn."""

import argparse
import json
import tempfile
import time

import jaxgan
from benchmarks import commands
from jaxgan.cli.allocator import keep_freed_memory
from jaxgan.cli.config_flags import take_overrides

ROUNDS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--config", required=True)
    args, rest = parser.parse_known_args()
    config = jaxgan.load_config(args.config, take_overrides(rest)[0])
    keep_freed_memory()  # As the command does, and so before JAX is imported.
    import jax

    from jaxgan.devices import Devices
    from jaxgan.tasks.registry import TASKS
    from jaxgan.training.program import Program, keep_compilations

    keep_compilations()
    data = TASKS[config.task].open_data(config)
    program = Program(TASKS[config.task](config, data.facts, Devices.of()))
    state, batch = program.initial_state({}), program.task.devices.put(next(data.batches(0)))

    def bare(steps: int) -> float:
        nonlocal state
        began = time.perf_counter()
        for step in range(1, steps + 1):
            for position, update in enumerate(program.schedule):
                state, _ = program.update(update.at(step), state, batch, 0, step, position)
        jax.block_until_ready(state)
        return (time.perf_counter() - began) / steps

    bare(2)
    bare_seconds = []
    with tempfile.TemporaryDirectory() as workdir:
        for turn in range(1, ROUNDS + 1):
            config.steps = turn * config.log_every
            jaxgan.train(config, workdir, "train")
            bare_seconds.append(bare(config.log_every))
        loop_seconds = [1 / rate for rate in commands.logged(workdir, "steps_per_second")]
    print(json.dumps({"loop": loop_seconds, "bare": bare_seconds}))


if __name__ == "__main__":
    main()
