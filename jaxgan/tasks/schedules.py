"""The learning-rate schedule that all tasks share."""

import jax
import optax
from ml_collections import ConfigDict


def rate_schedule(settings: ConfigDict, steps: int, peak: jax.Array | float) -> optax.Schedule:
    """Rises to `peak` over the warm-up, then holds or falls to reach zero after the last step.

    `settings` has `schedule` and `warmup_steps`.
    """
    warmup = settings.warmup_steps
    remaining = max(steps - warmup, 1)
    after_warmup = {
        "constant": optax.constant_schedule(peak),
        "linear": optax.linear_schedule(peak, 0.0, remaining),
        "late_linear": optax.linear_schedule(peak, 0.0, remaining - remaining // 2, remaining // 2),
        "cosine": optax.cosine_decay_schedule(peak, remaining),
    }[settings.schedule]
    if not warmup:
        return after_warmup
    rise = peak - peak / (warmup + 1)  # The first step's rate is above zero.
    return optax.join_schedules(
        [lambda step: peak - rise * (1 - step / warmup), after_warmup], [warmup]
    )


def depends_on_steps(settings: ConfigDict) -> bool:
    return settings.schedule in ("linear", "late_linear", "cosine")
