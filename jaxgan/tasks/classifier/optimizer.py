"""AdamW, with a rate that ramps up and then decays, and with frozen stages left out."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax

from jaxgan.devices import Tree
from jaxgan.tasks.player import Player

Rate = Callable[[jax.Array, jax.Array], jax.typing.ArrayLike]  # From the step and the peak.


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
    rate: Rate, peak: float, weight_decay: float, frozen: int
) -> optax.GradientTransformation:
    """The peak is kept in the state, so a run that resumes on other devices keeps its own."""
    frozen_stages = {f"stages_{index}" for index in range(frozen)}

    def roles(params: Tree) -> Tree:
        stages = {
            name: "frozen" if name in frozen_stages else "trained"
            for name in params.get("backbone", ())
        }
        return {name: stages if name == "backbone" else "trained" for name in params}

    def kernels(params: Tree) -> Tree:
        return jax.tree.map(lambda x: x.ndim > 1, params)

    def at_peak(peak: jax.Array) -> optax.GradientTransformation:
        adamw = optax.adamw(lambda step: rate(step, peak), weight_decay=weight_decay, mask=kernels)
        return optax.partition({"trained": adamw, "frozen": optax.set_to_zero()}, roles)

    return optax.inject_hyperparams(at_peak)(peak=peak)


def next_rate(rate: Rate, state: optax.InjectStatefulHyperparamsState) -> jax.Array:
    """The rate that the next update from this state will use."""
    return jnp.asarray(rate(state.count, state.hyperparams["peak"]))


def with_peak(player: Player, peak: jax.typing.ArrayLike) -> Player:
    state: Tree = player.optimizer_state
    return player.replace(optimizer_state=state._replace(hyperparams={"peak": peak}))
