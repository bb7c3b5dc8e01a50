"""Taking the gradients of a loss, over parts of a batch if need be, and applying them."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
import optax
from jax.experimental.layout import Layout, with_layout_constraint
from ml_collections import ConfigDict

from jaxgan.devices import Devices, Tree
from jaxgan.errors import UserError
from jaxgan.tasks.base import Batch, Metrics, State


class LossValue(flax.struct.PyTreeNode):
    """A loss, or a part of one, with numbers to log and each player's changed statistics."""

    value: Any = 0.0
    metrics: Metrics = flax.struct.field(default_factory=dict)
    stats: dict[str, Tree] = flax.struct.field(default_factory=dict)

    def __add__(self, other: "LossValue") -> "LossValue":
        if twice := self.metrics.keys() & other.metrics.keys():
            raise UserError(f"A term logs {min(twice)!r}, which is logged already. Rename that.")
        metrics, stats = self.metrics | other.metrics, self.stats | other.stats
        return LossValue(self.value + other.value, metrics, stats)


class Rule(NamedTuple):
    """How one player's parameters move."""

    transformation: optax.GradientTransformation
    rate: jax.Array  # To be logged.
    clip: float = 0.0  # A bound on every parameter, as in the first Wasserstein GAN.


@dataclasses.dataclass(frozen=True)
class Optimizer:
    rules: Mapping[str, Rule]
    devices: Devices
    parts: int = 1  # Of each batch, whose gradients are accumulated.
    sharded: bool = False  # Whether each device holds only a share of the parameters.

    def gradients(
        self, loss: Callable, players: Sequence[str], state: State, batch: Batch, key: jax.Array
    ) -> tuple[Tree, LossValue]:
        """Of `loss(state, batch, key)`, for each of `players` that has parameters to train."""
        trained = [name for name in players if name in state and state[name].optimizer_state]

        def of_params(params: Tree, batch: Batch, key: jax.Array) -> tuple[jax.Array, LossValue]:
            varied = {name: state[name].replace(params=params[name]) for name in params}
            found = loss(state | varied, batch, key)
            return found.value, found

        params = {name: state[name].params for name in trained}
        differentiate = jax.grad(of_params, has_aux=True)
        return _accumulate(lambda *part: differentiate(params, *part), batch, key, self.parts)

    def apply(self, state: State, gradients: Tree, loss: LossValue) -> tuple[State, Metrics]:
        state = state | {name: state[name].with_stats(each) for name, each in loss.stats.items()}
        metrics = dict(loss.metrics)
        for name, each in self.devices.constrain_gradients(gradients, self.sharded).items():
            transformation, rate, clip = self.rules[name]
            each = jax.tree.map(_in_stored_layout, each)
            player = state[name].apply_gradients(each, transformation)
            if clip:
                player = player.replace(params=optax.tree.clip(player.params, -clip, clip))
            state[name] = player
            metrics[f"updates/{name}"] = player.update_count
            metrics[f"gradient_norm/{name}"] = _norm(each)
            metrics[f"learning_rate/{name}"] = rate
        return state, metrics


def transformation(
    settings: ConfigDict, rate: Any, beta2: Any = None, lazy_ratio: float = 1.0
) -> optax.GradientTransformation:
    """`lazy_ratio` is the share of the optimiser's updates that are not a lazy penalty's.

    The decays are raised to that power, so that the extra updates do not shorten its memory.
    """
    beta2 = settings.beta2 if beta2 is None else beta2
    inner = _by_name(settings, rate, *(beta**lazy_ratio for beta in (settings.beta1, beta2)))
    return _decaying(inner, rate * settings.weight_decay) if settings.weight_decay else inner


def _decaying(inner: optax.GradientTransformation, share: Any) -> optax.GradientTransformation:
    """Decoupled weight decay of the kernels. Unlike a chain, it leaves the state as `inner`'s."""

    def decayed(path: Any, change: jax.Array, value: jax.Array) -> jax.Array:
        return change - share * value if path[-1].key == "kernel" else change

    def update(gradients: Tree, state: optax.OptState, params: Tree = None) -> tuple[Tree, Tree]:
        changes, state = inner.update(gradients, state, params)
        return jax.tree.map_with_path(decayed, changes, params), state

    return optax.GradientTransformation(inner.init, update)


def _by_name(
    settings: ConfigDict, rate: Any, beta1: Any, beta2: Any
) -> optax.GradientTransformation:
    if settings.name == "rmsprop":
        # As a schedule, because plain RMSProp keeps no count of its updates.
        rate = optax.constant_schedule(rate)
        return optax.rmsprop(rate, decay=beta2, eps=settings.epsilon, eps_in_sqrt=False)
    if settings.name == "muon":  # Its steps are scaled to Adam's size, and vectors get Adam.
        return optax.contrib.muon(
            rate,
            beta=beta1,
            adam_b1=beta1,
            adam_b2=beta2,
            eps=settings.epsilon,
            muon_weight_dimension_numbers=lambda params: jax.tree.map(_as_matrix, params),
            consistent_rms=0.2,
        )
    return optax.adam(rate, beta1, beta2, settings.epsilon)


def _as_matrix(array: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
    """A convolution's kernel, or a stack of them, as matrices with a column for each output."""
    last = array.ndim - 1
    return (
        optax.contrib.MuonDimensionNumbers((last - 3, last - 2, last - 1), last)
        if last > 2
        else None
    )


def _norm(gradients: Tree) -> jax.Array:
    """It is only logged, so it gets no pass of its own over any array.

    The optimiser's pass sums the squares along each row, and all arrays share the last sum.
    """
    squares = [jnp.square(each) for each in jax.tree.leaves(gradients)]
    rows = [(each.sum(axis=-1) if each.ndim > 1 else each).ravel() for each in squares]
    return jnp.sqrt(jax.lax.optimization_barrier(jnp.concatenate(rows)).sum())


def _in_stored_layout(gradient: jax.Array) -> jax.Array:
    """Keeps the TPU compiler from transposing the optimiser's state to suit a gradient, and back.

    Only kernels whose channels fill the TPU's 128 lanes are stored in this order.
    """
    if gradient.ndim == 4 and gradient.shape[2] % 128 == gradient.shape[3] % 128 == 0:
        return with_layout_constraint(gradient, Layout((0, 1, 2, 3)))
    return gradient


def _accumulate(
    function: Callable[[Batch, jax.Array], Tree], batch: Batch, key: jax.Array, count: int
) -> Tree:
    """Gradient accumulation: the mean of `function` over `count` equal parts of the batch."""
    if count == 1:
        return function(batch, key)
    # Each part takes every count-th row, so that no row changes device.
    parts = jax.tree.map(lambda x: x.reshape(-1, count, *x.shape[1:]).swapaxes(0, 1), batch)
    keys = jax.random.split(key, count)

    def add_share(total: jax.Array, part: jax.Array) -> jax.Array:
        # A module's own counters are whole numbers, and the same in every part.
        return total + (1 / count) * part if jnp.issubdtype(part.dtype, jnp.floating) else part

    def add(total: Tree, inputs: tuple[Batch, jax.Array]) -> tuple[Tree, None]:
        return jax.tree.map(add_share, total, function(*inputs)), None

    shapes = jax.eval_shape(function, jax.tree.map(lambda x: x[0], parts), key)
    return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, shapes), (parts, keys))[0]
