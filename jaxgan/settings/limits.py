"""Upper limits on sizes, far above real use, so that a slip is refused before it takes memory."""

import math

from ml_collections import ConfigDict

from jaxgan.errors import UserError
from jaxgan.settings import images

MAX_STEPS = 1_000_000_000  # The optimisers count updates in 32 bits.
MAX_BATCH_SIZE = 131_072
MAX_PARAMETERS = 4_000_000_000
MAX_INPUT_BYTES = 16 * 2**30  # Of one step's batches, and of one evaluation batch.

# Periods such as eval_every have no limit, since a huge one is the way to say "never".
MAXIMA = {
    "steps": MAX_STEPS,
    "batch_size": MAX_BATCH_SIZE,
    "critic_steps": 1000,
    "accumulate": 4096,
    "average.standing_batches": 10_000,
    "average.half_life": 2_000_000_000,
    "burn_in.images": 2_000_000_000,
    "penalty.path_every": MAX_STEPS,
    "augment.ramp_images": 2_000_000_000,
    "data.window": 65_536,
    "model.width": 2048,
    "model.critic_width": 2048,
    "model.z_dim": 16_384,
    "model.shared_embedding": 16_384,
    "heads.width": 2048,
    "model.units": 32_768,
    "model.layers": 100,
    "optimizer.warmup_steps": MAX_STEPS,
    "rate.epoch_steps": MAX_STEPS,
    "rate.replicas": 100_000,
    "eval.batch_size": MAX_BATCH_SIZE,
    "eval.samples": 10_000_000,
    "eval.real_samples": 100_000_000,
    "eval.span": 1_000_000,
    "eval.context": 1_000_000,
}


def check(config: ConfigDict) -> None:
    """Checks the keys that `config` has. `program.check_sizes` checks what needs a task."""
    for key, most in MAXIMA.items():
        if _number(config, key) > most:
            raise UserError(f"config.{key} is {config[key]:,}, but the limit is {most:,}.")
    if (updates := _number(config, "steps") * _number(config, "critic_steps")) >= 2**31:
        raise UserError(
            f"config.steps times config.critic_steps is {updates:,} updates, but the limit is "
            f"{2**31 - 1:,}."
        )
    rows = _number(config, "eval.batch_size")
    if isinstance(data := config.get("data"), ConfigDict) and "image_height" in data:
        pixels = math.prod(images.size(data)) * max(data.channels, 3)
        keys = ["eval.batch_size", *images.size_keys(data)]
        check_bytes(rows * pixels, "An evaluation batch", keys)
    ids = 8 * (_number(config, "eval.span") + _number(config, "eval.context"))
    check_bytes(rows * ids, "An evaluation batch", ["eval.batch_size", "eval.span", "eval.context"])


def check_bytes(count: float, what: str, keys: list[str]) -> None:
    if count > MAX_INPUT_BYTES:
        raise UserError(
            f"{what} would take {count / 2**30:,.1f} GiB, but the limit is "
            f"{MAX_INPUT_BYTES // 2**30} GiB. Lower {' or '.join(f'config.{k}' for k in keys)}."
        )


def _number(config: ConfigDict, key: str) -> float:
    """Zero if there is no such number, as in the config of a user's own task."""
    group, _, name = key.rpartition(".")
    holder = config.get(group) if group else config
    value = holder.get(name) if isinstance(holder, ConfigDict) else None
    return value if isinstance(value, int | float) else 0
