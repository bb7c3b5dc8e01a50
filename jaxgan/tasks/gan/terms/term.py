"""`Term`, a weighted part of a player's loss, and the `Context` from which it is computed."""

import dataclasses
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import jax

from jaxgan.devices import Tree
from jaxgan.tasks import modules
from jaxgan.tasks.base import State, Weights
from jaxgan.tasks.gan.augment.alpha import premultiplied
from jaxgan.tasks.gan.critic import Critic
from jaxgan.tasks.gan.fakes import Examples, Pair
from jaxgan.tasks.gan.optimizer import LossValue

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Context:
    """What a term is given: one batch, its fakes, and the networks as they are in this update."""

    state: State
    pair: Pair
    judge: Critic
    verdict: Any = None  # The `Verdict` of this update, if the critic has judged.
    name: str = ""  # The term's.
    _shared: dict[Callable, Any] = dataclasses.field(default_factory=dict)

    @property
    def real(self) -> jax.Array:
        return self.pair.real.images

    @property
    def fake(self) -> jax.Array:
        return self.pair.fake.images

    @property
    def target(self) -> jax.Array:
        return self.real if self.pair.target is None else self.pair.target

    @property
    def labels(self) -> Tree:
        return self.pair.real.condition

    @property
    def key(self) -> jax.Array:
        """Each term has its own."""
        return self.key_of(self.name)

    def key_of(self, name: str) -> jax.Array:
        return jax.random.fold_in(self.pair.key, zlib.crc32(name.encode()))

    def critic(self, images: jax.Array, labels: Tree) -> jax.Array:
        """The logits of these very images, with no augmentation."""
        return self._apply(images, labels).output

    def critic_features(self, images: jax.Array, labels: Tree) -> list[jax.Array]:
        """The NHWC outputs of the critic's own layers; or, if it has none, those of any shape."""

        def is_layer(module: Any, method: str) -> bool:
            return method == "__call__" and len(module.path) == 1

        found = self._apply(images, labels, capture_intermediates=is_layer)
        layers = found.stats.get(modules.INTERMEDIATES, {}).values()
        outputs = jax.tree.leaves([each["__call__"] for each in layers if "__call__" in each])
        maps = [each for each in outputs if each.ndim == 4] or outputs
        return [each.astype(found.output.dtype) for each in maps]

    def once(self, compute: Callable[["Context"], T]) -> T:
        """`compute(self)`, which the terms of one update share, along with its backward pass."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        return self._shared[compute]

    def _apply(self, images: jax.Array, labels: Tree, **options: Any) -> modules.Pass:
        rows = Examples(premultiplied(images), labels)
        return self.judge.apply(self.state, rows, self.key_of(f"{self.name}/critic"), **options)


@dataclasses.dataclass(frozen=True)
class Term:
    """Its variables, if `init` gives any, are the player `name`, which trains with the loss."""

    name: str
    weight: Any
    # Gives a scalar, or a tuple of that, any metrics, and the term's changed statistics.
    function: Callable[[Context], Any]
    metric: str  # The scalar is logged unweighted under this key.
    init: Callable[[Context], Weights] | None = None

    def __call__(self, context: Context) -> LossValue:
        found = self.function(dataclasses.replace(context, name=self.name))
        parts: tuple[Any, ...] = (*found, {}) if isinstance(found, tuple) else (found, {}, {})
        value, metrics, stats = parts[:3]
        if value is None:
            return LossValue()
        changed = {self.name: stats} if stats else {}
        return LossValue(self.weight * value, {self.metric: value, **metrics}, changed)
