"""Times the same step built from stock Flax layers: `python -m benchmarks.lstm_flax`."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from benchmarks.lstm_timing import (
    LAYERS,
    LEARNING_RATE,
    VOCABULARY,
    parse_arguments,
    random_windows,
    report,
)


class StockLSTM(nn.Module):
    units: int

    @nn.compact
    def __call__(self, ids: jax.Array) -> jax.Array:
        x = nn.Embed(VOCABULARY, self.units)(ids)
        for _ in range(LAYERS):
            x = nn.RNN(nn.OptimizedLSTMCell(self.units))(x)
        return nn.Dense(VOCABULARY)(x)


def main() -> None:
    args = parse_arguments(__doc__)
    network, optimizer = StockLSTM(args.units), optax.adam(LEARNING_RATE)
    ids = jnp.array(random_windows(args.batch_size))
    variables = jax.jit(network.init)(jax.random.key(0), ids[:, :-1])
    state = (variables, optimizer.init(variables))

    def loss(variables: Any, ids: jax.Array) -> jax.Array:
        logits = network.apply(variables, ids[:, :-1])
        return optax.softmax_cross_entropy_with_integer_labels(logits, ids[:, 1:]).mean()

    @functools.partial(jax.jit, donate_argnums=0)
    def update(state: Any, ids: jax.Array) -> tuple[Any, jax.Array]:
        variables, moments = state
        value, gradients = jax.value_and_grad(loss)(variables, ids)
        changes, moments = optimizer.update(gradients, moments)
        return (optax.apply_updates(variables, changes), moments), value

    def step() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(update(state, ids))

    report(step, args.steps)


if __name__ == "__main__":
    main()
