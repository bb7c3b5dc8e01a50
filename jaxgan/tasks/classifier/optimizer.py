"""AdamW, with a rate that ramps up and then decays, and with frozen stages left out."""

import dataclasses

import jax
import jax.numpy as jnp
import optax

from jaxgan.devices import Tree


@dataclasses.dataclass(frozen=True)
class RampThenDecay:
    """From `floor` straight up to a peak; after a hold, the excess shrinks by `decay` an epoch."""

    floor: float
    ramp_epochs: float
    hold_epochs: float
    decay: float
    epoch_steps: float

    def __call__(self, step: jax.typing.ArrayLike, peak: jax.typing.ArrayLike) -> jax.Array:
        epoch = jnp.asarray(step) / self.epoch_steps
        risen = jnp.minimum(epoch / self.ramp_epochs, 1) if self.ramp_epochs else 1
        kept = self.decay ** jnp.maximum(epoch - self.ramp_epochs - self.hold_epochs, 0)
        return self.floor + (jnp.asarray(peak) - self.floor) * risen * kept


def fine_tuner(
    rate: RampThenDecay, peak: float, weight_decay: float, frozen: int
) -> optax.GradientTransformation:
    """The peak is kept in the state, so a run that resumes on other devices keeps its own."""
    frozen_stages = {f"stages_{index}" for index in range(frozen)}

    def roles(params: Tree) -> Tree:
        stages = {
            name: "frozen" if name in frozen_stages else "trained" for name in params["backbone"]
        }
        return {"backbone": stages, "head": "trained"}

    def kernels(params: Tree) -> Tree:
        return jax.tree.map(lambda x: x.ndim > 1, params)

    def with_peak(peak: jax.Array) -> optax.GradientTransformation:
        adamw = optax.adamw(lambda step: rate(step, peak), weight_decay=weight_decay, mask=kernels)
        return optax.partition({"trained": adamw, "frozen": optax.set_to_zero()}, roles)

    return optax.inject_hyperparams(with_peak)(peak=peak)


def next_rate(rate: RampThenDecay, state: optax.InjectStatefulHyperparamsState) -> jax.Array:
    """The rate that the next update from this state will use."""
    return rate(state.count, state.hyperparams["peak"])
