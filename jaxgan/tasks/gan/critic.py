"""How the critic is shown images, and the running statistics of what it makes of them."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgan.devices import Devices, Tree
from jaxgan.tasks import modules
from jaxgan.tasks.base import Metrics, State
from jaxgan.tasks.gan.augment.augmentation import Augmentation
from jaxgan.tasks.gan.fakes import Examples, Pair

SIDES = ("real", "fake")
BySide = dict[str, jax.Array]

# The critic's collection of moving averages, which LeCam and the health check read.
HISTORY = "history"
_FIRST_HISTORY = {"real_logit": 0.0, "fake_logit": 0.0, "accuracy": 0.5, "real_deviation": 0.5}
_DECAY = 0.99


class Verdict(NamedTuple):
    """One pass of the critic. Its first three fields have an entry for each side that it judged."""

    logits: BySide
    seen: BySide  # The images after augmentation.
    squared_gradient_norms: BySide  # Of each image's logit; empty unless they were asked for.
    stats: dict[str, Tree]
    sown_loss: jax.Array | None


@dataclasses.dataclass(frozen=True)
class Critic:
    network: nn.Module
    augmentation: Augmentation
    devices: Devices
    relative: bool = False  # Whether only differences of logits count, so that zero means nothing.
    # For R1 and R2: whether `judge` differentiates at the "images", or at the "augmented" ones.
    gradients_at: str = ""
    name: str = "critic"

    def judge(self, state: State, pair: Pair, sides: tuple[str, ...] = SIDES) -> Verdict:
        """The pass of the critic's own update, in which real and fake rows alternate."""
        return self._pass(state, pair, sides, jax.random.fold_in(pair.key, 0), self.gradients_at)

    def judge_fakes(self, state: State, pair: Pair, with_real: bool) -> Verdict:
        """The pass of the generator's update. Without `with_real`, the real logits are zeros."""
        key = jax.random.fold_in(pair.key, 1)
        if "batch_stats" in state[self.name].stats:
            # Batch norm must see the mixture that the critic is trained on. Among fakes alone it
            # would take away whatever they have in common, such as being too dark.
            return self._pass(state, pair, SIDES, key)
        verdict = self._pass(state, pair, ("fake",), key)
        zeros = {"real": jnp.zeros_like(verdict.logits["fake"])}
        real = self._pass(state, pair, ("real",), key).logits if with_real else zeros
        return verdict._replace(logits=real | verdict.logits)

    def apply(
        self, state: State, rows: Examples, key: jax.Array, batches: int = 1, **options: Any
    ) -> modules.Pass:
        """The network itself, with no augmentation. The rows may be those of `batches` in turn."""
        if "batches" in inspect.signature(self.network.__call__).parameters:
            options["batches"] = batches
        variables = state[self.name].variables
        found = modules.apply_training(self.network, variables, key, *rows, **options)
        return found._replace(output=found.output.astype(jnp.float32))

    def measure(self, pair: Pair, verdict: Verdict) -> Metrics:
        logits = (verdict.logits[side].reshape(len(pair.real.images), -1) for side in SIDES)
        real, fake = (self.devices.gather_by_sum(each.mean(axis=1)) for each in logits)
        # Wasserstein and relativistic logits have no natural zero, so the midpoint divides them.
        midpoint = (real.mean() + fake.mean()) / 2
        return {
            "data/deviation": _deviation(pair.real.images),
            f"{self.name}/real_logit": real.mean(),
            f"{self.name}/fake_logit": fake.mean(),
            f"{self.name}/real_accuracy": jnp.mean(real > midpoint),
            f"{self.name}/fake_accuracy": jnp.mean(fake < midpoint),
            f"{self.name}/real_sign": jnp.sign(real - midpoint * self.relative).mean(),
        }

    def update_statistics(self, state: State, metrics: Metrics) -> tuple[State, Metrics]:
        """Moves the moving averages and the augmentation's strength by what `measure` found."""
        names = ("real_logit", "fake_logit", "real_sign", "real_accuracy", "fake_accuracy")
        seen = {name: metrics[f"{self.name}/{name}"] for name in names}
        seen["accuracy"] = (seen["real_accuracy"] + seen["fake_accuracy"]) / 2
        seen["real_deviation"] = metrics["data/deviation"]
        before = state[self.name].stats[HISTORY]
        after = {key: _DECAY * before[key] + (1 - _DECAY) * seen[key] for key in before}
        state = state | {self.name: state[self.name].with_stats({HISTORY: after})}
        state, of_augmentation = self.augmentation.adapt(state, seen)
        return state, metrics | of_augmentation

    def _pass(
        self, state: State, pair: Pair, sides: tuple[str, ...], key: jax.Array, at: str = ""
    ) -> Verdict:
        keys = dict(zip(SIDES, jax.random.split(key), strict=True))
        condition = interleaved(*(getattr(pair, side).condition for side in sides))

        def augment(images: BySide) -> BySide:
            images = self.devices.shard_batch(images)  # Or JAX 0.10 gathers them for the warp.
            seen = {side: self.augmentation(state, images[side], keys[side]) for side in sides}
            return self.devices.shard_batch(seen)

        def forward(images: BySide) -> tuple[BySide, Verdict]:
            seen = augment(images) if at == "images" else images
            rows = Examples(interleaved(*(seen[side] for side in sides)), condition)
            output, stats, sown_loss = self.apply(state, rows, keys[sides[-1]], len(sides))
            by_side = output.reshape(-1, len(sides), *output.shape[1:]).swapaxes(0, 1)
            logits = dict(zip(sides, by_side, strict=True))
            return logits, Verdict(logits, seen, {}, stats, sown_loss)

        images = {side: getattr(pair, side).images for side in sides}
        images = images if at == "images" else augment(images)
        if not at:
            return forward(images)[1]
        verdict, norms = with_squared_gradient_norms(forward, images)
        # Or XLA joins the loss's backward pass to this one, and stores all its maps until later.
        logits, norms = jax.lax.optimization_barrier((verdict.logits, norms))
        return verdict._replace(logits=logits, squared_gradient_norms=norms)


def first_history() -> dict[str, jax.Array]:
    return {name: jnp.float32(value) for name, value in _FIRST_HISTORY.items()}


def with_squared_gradient_norms(forward: Callable, images: Tree) -> tuple[Any, Tree]:
    """`forward` gives (logits, aux). Returns aux, and the squared norm for each image."""
    logits, pull_back, aux = jax.vjp(forward, images, has_aux=True)
    (gradients,) = pull_back(jax.tree.map(jnp.ones_like, logits))
    return aux, jax.tree.map(lambda each: jnp.square(each).sum(axis=(1, 2, 3)), gradients)


def interleaved(*batches: Tree) -> Tree:
    """One batch with a row of each in turn. Joined end to end, rows would move between devices."""
    return jax.tree.map(lambda *each: jax.lax.collapse(jnp.stack(each, 1), 0, 2), *batches)


def _deviation(images: jax.Array) -> jax.Array:
    """Between the images of a batch, at a few pixels, to keep the sum over devices small."""
    stride = max(images.shape[1] // 8, 1)
    pixels = images[:, stride // 2 :: stride, stride // 2 :: stride]
    # Two plain means share one all-reduce, where `var` would wait for the first.
    variance = jnp.square(pixels).mean(axis=0) - jnp.square(pixels.mean(axis=0))
    return jnp.sqrt(jnp.maximum(variance.mean(), 0))
