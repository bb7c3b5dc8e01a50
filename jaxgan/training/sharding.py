"""Which arrays of the training state each device holds whole, and which only a share of."""

import jax
from jax.sharding import NamedSharding, PartitionSpec

from jaxgan.tasks.base import State, Task
from jaxgan.tasks.player import Player

# Smaller arrays are not worth a collective of their own.
LEAST_SHARDED_SIZE = 2**20


def state_shardings(task: Task) -> State:
    config, devices = task.config, task.devices

    def spread(array: jax.ShapeDtypeStruct) -> NamedSharding:
        axes = [axis for axis, side in enumerate(array.shape) if side % devices.count == 0]
        if not axes or array.size < LEAST_SHARDED_SIZE:
            return devices.replicated
        return NamedSharding(devices.mesh, PartitionSpec(*[None] * axes[0], "data"))

    def of(player: Player) -> Player:
        if config.shard_parameters:
            return jax.tree.map(spread, player)
        whole = jax.tree.map(lambda _: devices.replicated, player)
        if config.shard_optimizer:
            return whole.replace(optimizer_state=jax.tree.map(spread, player.optimizer_state))
        return whole

    return {name: of(player) for name, player in task.state_shapes.items()}
