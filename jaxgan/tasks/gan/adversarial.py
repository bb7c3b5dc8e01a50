"""What every task with a generator and a critic has, whatever its fakes are made from."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxgan.tasks import modules, schedules
from jaxgan.tasks.base import Rates, State, Task, Update, Weights
from jaxgan.tasks.gan.builder import Builder
from jaxgan.tasks.gan.schedule import critic_schedule
from jaxgan.tasks.gan.terms import heads


class AdversarialTask(Task):
    inference_player = "average"
    builder: Builder

    def use_builder(self, builder: Builder) -> None:
        self.builder = builder
        self.batch_parts = self.config.accumulate
        self.schedule_depends_on_steps = schedules.depends_on_steps(self.config.optimizer)

    def init_state(self, key: jax.Array) -> State:
        return self.builder.init_state(key)

    def schedule(self) -> list[Update]:
        return critic_schedule(self.builder)

    def rates(self) -> Rates:
        return self.builder.rates()

    def pretrained(self) -> dict[str, Weights]:
        return {"heads": heads.pretrained(self.config.heads)} if self.config.heads.backbone else {}

    def describe_pretrained(self) -> str:
        settings = self.config.heads
        return settings.backbone and f"{heads.weights_source(settings)}, for the heads alone"

    def resumed(self, state: State, saved_config: Mapping[str, Any]) -> State:
        if self.config.heads.backbone:
            held = self.devices.fetch(state["heads"].stats[modules.FROZEN])
            heads.require_same_network(held, self.config.heads, saved_config["heads"]["weights"])
        if saved_config["augment"]["strength"] == self.config.augment.strength:
            return state
        # A strength that has been set anew replaces the one that the controller has reached.
        strength = np.float32(self.config.augment.strength)
        return state | {
            name: player.with_stats({"strength": self.devices.replicate(strength)})
            for name, player in state.items()
            if name in ("augment", "backward_augment")
        }

    def augmentations(self) -> list[str]:
        return ["mirroring"] * self.config.augment.flip + list(self.config.augment.kinds)
