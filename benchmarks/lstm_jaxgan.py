"""Times jaxgan's LSTM training step: `python -m benchmarks.lstm_jaxgan`."""

import jax
import numpy as np

from benchmarks.lstm_timing import VOCABULARY, WINDOW, parse_arguments, random_windows, report
from jaxgan.devices import Devices
from jaxgan.settings import language
from jaxgan.tasks.language.task import LanguageTask


def main() -> None:
    args = parse_arguments(__doc__)
    config = language.defaults()
    config.model.units = args.units
    config.batch_size = args.batch_size
    config.data.window = WINDOW
    config.precision = "float32"  # As the peers compute.
    facts = {"vocabulary": "".join(map(chr, range(VOCABULARY)))}
    task = LanguageTask(config, facts, Devices.of(jax.devices()[:1]))
    key = jax.random.key(0)
    state = jax.jit(task.init_state)(key)
    update = jax.jit(task.schedule()[0].apply, donate_argnums=0)
    ids = np.array(random_windows(args.batch_size), np.int32)
    batch = jax.device_put({"source": ids[:, :-1], "target": ids[:, 1:]})

    def step() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(update(state, batch, key))

    report(step, args.steps)


if __name__ == "__main__":
    main()
