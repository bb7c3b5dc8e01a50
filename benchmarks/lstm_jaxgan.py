"""Times jaxgan's LSTM training step: `python -m benchmarks.lstm_jaxgan`."""

import jax
import numpy as np

from benchmarks.lstm_timing import VOCABULARY, WINDOW, parse_arguments, random_windows, report
from jaxgan.devices import Devices
from jaxgan.settings import language
from jaxgan.tasks.language.task import LanguageTask
from jaxgan.training.cluster import allocator
from jaxgan.training.program import Program


def main() -> None:
    args = parse_arguments(__doc__)
    allocator.tune_for_cpu()  # As the command does.
    config = language.defaults()
    config.model.units = args.units
    config.batch_size = args.batch_size
    config.data.window = WINDOW
    config.precision = "float32"  # As the peers compute.
    facts = {"vocabulary": "".join(map(chr, range(VOCABULARY)))}
    task = LanguageTask(config, facts, Devices.of(jax.devices()[:1]))
    program = Program(task)
    allocator.keep_freed_blocks(program.temporary_bytes)
    state = program.initial_state({})
    ids = np.array(random_windows(args.batch_size), np.int32)
    batch = task.devices.scatter({"source": ids[:, :-1], "target": ids[:, 1:]})

    def step() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(program.step(state, [batch], 1))

    report(step, args.steps)


if __name__ == "__main__":
    main()
