"""A GAN's two updates. A step runs `critic_update` once or more, and then `generator_update`.

In TF-GAN's Self-Attention GAN, `make_fakes` draws noise and classes for the generator, `loss` is
the hinge, there are no penalties, and the optimiser is Adam. Each update gets a key of its own.

The state maps names to `Player`s: each has parameters, statistics and its own optimiser state.
The networks are players, and so is any term that has variables.
"""

import dataclasses
from collections.abc import Callable, Sequence

import jax

from jaxgan.registry import Loss
from jaxgan.tasks.base import Batch, Metrics, State
from jaxgan.tasks.gan.critic import Critic
from jaxgan.tasks.gan.fakes import MakeFakes, Pair
from jaxgan.tasks.gan.optimizer import LossValue, Optimizer
from jaxgan.tasks.gan.terms.term import Context, Term


@dataclasses.dataclass(frozen=True)
class Step:
    """One generator against one critic. `builder.py` makes these parts from a config."""

    make_fakes: MakeFakes  # Gives the batch's real images, and a fake for each of them.
    critic: Critic  # Augments images, and gives their logits.
    loss: Loss  # Each player's adversarial loss, from the logits of real and fake images.
    optimizer: Optimizer
    average: Callable[[State], tuple[State, Metrics]]  # Moves the generator's moving average.
    critic_terms: Sequence[Term] = ()
    generator_terms: Sequence[Term] = ()
    generator: str = "generator"  # Its name in the state, which may hold several pairs of networks.

    def critic_update(self, state: State, batch: Batch, key: jax.Array) -> tuple[State, Metrics]:
        """The critic learns to tell the batch's real images from fakes."""
        players = [self.critic.name, *(term.name for term in self.critic_terms if term.init)]
        state, metrics = self.minimize(self.critic_loss, players, state, batch, key)
        # How well the critic did steers the augmentation's strength and the health check.
        return self.critic.update_statistics(state, metrics)

    def generator_update(self, state: State, batch: Batch, key: jax.Array) -> tuple[State, Metrics]:
        """The generator learns to fool the critic, and its moving average follows it."""
        players = [self.generator, *(term.name for term in self.generator_terms if term.init)]
        state, metrics = self.minimize(self.generator_loss, players, state, batch, key)
        state, of_average = self.average(state)
        return state, metrics | of_average

    def critic_loss(self, state: State, pair: Pair) -> LossValue:
        verdict = self.critic.judge(state, pair)
        value = self.loss.critic(verdict.logits["real"], verdict.logits["fake"]).mean()
        metrics = {f"loss/{self.critic.name}": value} | self.critic.measure(pair, verdict)
        # Running a network moves its statistics, such as those of spectral norm and batch norm.
        loss = LossValue(value, metrics, stats={self.critic.name: verdict.stats})

        context = Context(state, pair, self.critic, verdict)
        for term in self.critic_terms:  # Such as a gradient penalty.
            loss += term(context)  # This adds its weighted value, its metrics and its statistics.
        return loss

    def generator_loss(self, state: State, pair: Pair) -> LossValue:
        # Most losses ignore the real logits here, so only a paired one has them computed.
        verdict = self.critic.judge_fakes(state, pair, with_real=self.loss.paired)
        value = self.loss.generator(verdict.logits["real"], verdict.logits["fake"]).mean()
        metrics = {f"loss/{self.generator}": value}
        loss = LossValue(value, metrics, stats={self.critic.name: verdict.stats})

        context = Context(state, pair, self.critic, verdict)
        for term in self.generator_terms:  # Such as a reconstruction error.
            loss += term(context)
        return loss

    def minimize(
        self,
        loss: Callable[[State, Pair], LossValue],
        players: Sequence[str],
        state: State,
        batch: Batch,
        key: jax.Array,
    ) -> tuple[State, Metrics]:
        """Makes fakes, and moves the parameters of `players` down the gradient of `loss`."""

        def loss_on(state: State, batch: Batch, key: jax.Array) -> LossValue:
            pair = self.make_fakes(state, batch, key)
            return loss(state, pair) + LossValue(stats={self.generator: pair.stats})

        gradients, loss_value = self.optimizer.gradients(loss_on, players, state, batch, key)
        return self.optimizer.apply(state, gradients, loss_value)
