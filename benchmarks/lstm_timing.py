"""The shapes, flags and clock that the LSTM workers share. It needs only the standard library."""

import argparse
import json
import random
import time
from collections.abc import Callable

VOCABULARY = 65  # Tiny Shakespeare's.
WINDOW = 100
LAYERS = 2
LEARNING_RATE = 1e-3
WARMUP_STEPS = 2


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--units", type=int, default=1024)
    parser.add_argument("--batch_size", type=int, default=32)
    parser.add_argument("--steps", type=int, default=10)
    return parser.parse_args()


def random_windows(batch_size: int) -> list[list[int]]:
    generator = random.Random(0)
    return [generator.choices(range(VOCABULARY), k=WINDOW + 1) for _ in range(batch_size)]


def time_steps(step: Callable[[], None], steps: int) -> list[float]:
    """The seconds of each call after the warm-up. `step` must wait for its device."""
    seconds = []
    for _ in range(WARMUP_STEPS + steps):
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    return seconds[WARMUP_STEPS:]


def report(step: Callable[[], None], steps: int) -> None:
    print(json.dumps({"seconds": time_steps(step, steps)}))
