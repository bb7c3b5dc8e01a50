"""`Player`, the training state of one network, like Flax's TrainState."""

from typing import Any, NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
import optax

from jaxgan.devices import Tree


class _Counted(NamedTuple):
    """The state of an optimiser that keeps no count of its own, such as plain SGD."""

    count: jax.Array  # type: ignore[assignment]
    inner: optax.OptState


class Player(flax.struct.PyTreeNode):
    """Parameters, other Flax collections by name, and the optimiser's state."""

    params: Tree
    stats: dict[str, Tree]
    optimizer_state: optax.OptState = ()

    @classmethod
    def create(
        cls, variables: Any, optimizer: optax.GradientTransformation | None = None
    ) -> "Player":
        stats = dict(variables)
        params = stats.pop("params", {})
        if not (optimizer and params):
            return cls(params, stats)
        state = optimizer.init(params)
        return cls(params, stats, state if _counts(state) else _Counted(jnp.int32(0), state))

    @property
    def variables(self) -> dict[str, Tree]:
        return {"params": self.params, **self.stats}

    @property
    def update_count(self) -> jax.Array:
        """The optimiser's own count of its updates."""
        return _counts(self.optimizer_state)[0]

    def with_stats(self, changed: dict[str, Tree]) -> "Player":
        return self.replace(stats=self.stats | changed)

    def apply_gradients(self, gradients: Tree, optimizer: optax.GradientTransformation) -> "Player":
        """The player after one update by `optimizer`."""
        state = self.optimizer_state
        if isinstance(state, _Counted):
            changes, inner = optimizer.update(gradients, state.inner, self.params)
            state = _Counted(state.count + 1, inner)
        else:
            changes, state = optimizer.update(gradients, state, self.params)
        return self.replace(params=optax.apply_updates(self.params, changes), optimizer_state=state)

    descend = apply_gradients


def _counts(state: optax.OptState) -> list[jax.Array]:
    return [count for _, count in optax.tree_utils.tree_get_all_with_path(state, "count")]
