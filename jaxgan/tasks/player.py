"""A network's share of the training state."""

from typing import Any

import flax.struct
import jax
import optax

from jaxgan.devices import Tree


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
        params = stats.pop("params")
        return cls(params, stats, optimizer.init(params) if optimizer else ())

    @property
    def variables(self) -> dict[str, Tree]:
        return {"params": self.params, **self.stats}

    @property
    def update_count(self) -> jax.Array:
        """The optimiser's own count of its updates."""
        _, count = optax.tree_utils.tree_get_all_with_path(self.optimizer_state, "count")[0]
        return count

    def descend(self, gradients: Tree, optimizer: optax.GradientTransformation) -> "Player":
        changes, optimizer_state = optimizer.update(gradients, self.optimizer_state, self.params)
        params = optax.apply_updates(self.params, changes)
        return self.replace(params=params, optimizer_state=optimizer_state)
