"""Upper limits on sizes, far above real use, so that a slip is refused before it takes memory."""

from collections.abc import Mapping
from typing import Any

from jaxgan.errors import UserError
from jaxgan.registry import TASK_SETTINGS

MAX_STEPS = 1_000_000_000  # The optimisers count updates in 32 bits.
MAX_BATCH_SIZE = 131_072
MAX_PARAMETERS = 4_000_000_000
MAX_INPUT_BYTES = 16 * 2**30  # Of one step's batches, and of one evaluation batch.

# Periods such as eval_every have no limit, since a huge one is the way to say "never".
_SHARED = dict.fromkeys(("steps", "optimizer.warmup_steps"), MAX_STEPS)
_SHARED |= dict.fromkeys(("batch_size", "eval.batch_size"), MAX_BATCH_SIZE)


def maxima(task: str) -> dict[str, int]:
    return {**_SHARED, **(TASK_SETTINGS[task].MAXIMA if task in TASK_SETTINGS else {})}


def check(task: str, settings: Mapping[str, Any]) -> None:
    """`settings` is a flat config. `program.check_sizes` checks what needs the task's shapes."""
    for key, most in maxima(task).items():
        if isinstance(value := settings.get(key), int | float) and value > most:
            raise UserError(f"config.{key} is {value:,}, but the limit is {most:,}.")


def check_bytes(count: float, what: str, keys: list[str]) -> None:
    if count > MAX_INPUT_BYTES:
        raise UserError(
            f"{what} would take {count / 2**30:,.1f} GiB, but the limit is "
            f"{MAX_INPUT_BYTES // 2**30} GiB. Lower {' or '.join(f'config.{k}' for k in keys)}."
        )
