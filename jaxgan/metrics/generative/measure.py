"""What the scorer asks of a way to compare two sets of images, and running one on the devices."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import jax
import numpy as np

from jaxgan.devices import Devices, Tree

Arrays = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Encoder:
    """Maps uint8 NHWC images to named arrays with one row per image."""

    apply: Callable[[Tree, jax.Array], dict[str, jax.Array]]  # apply(variables, images)
    variables: Tree
    devices: Devices

    def __call__(self, images: jax.Array) -> dict[str, jax.Array]:
        """Each device encodes its own rows, and every host gets all the results."""
        return self.jitted(self._placed_variables, images)

    def stream(self, batches: Iterable[jax.Array], count: int) -> Iterator[Arrays]:
        """The results for the first `count` rows. Batches beyond those are left unread."""
        missing = count
        previous = None
        for images in batches:
            # The devices work on this batch while the host takes in the one before.
            started = self(images), min(missing, len(images))
            if previous:
                yield _first_rows(*previous)
            previous = started
            missing -= len(images)
            if missing <= 0:
                yield _first_rows(*previous)
                return
        raise ValueError(f"Expected {count} images, but the batches held {count - missing}.")

    @functools.cached_property
    def jitted(self) -> Any:
        def encode(variables: Tree, images: jax.Array) -> dict[str, jax.Array]:
            # By default TPUs and GPUs round the factors of a product, which shifts the scores.
            with jax.default_matmul_precision("highest"):
                return self.devices.shard_batch(
                    self.apply(variables, self.devices.shard_batch(images))
                )

        return jax.jit(encode, out_shardings=self.devices.replicated)

    @functools.cached_property
    def _placed_variables(self) -> Tree:
        return self.devices.replicate(self.variables)


def _first_rows(arrays: dict[str, jax.Array], rows: int) -> Arrays:
    return {name: np.asarray(array)[:rows] for name, array in arrays.items()}


class Measure(Protocol):
    encoder: Encoder
    goal: str  # The main scalar; lower is better.
    identity: dict[str, Any]  # JSON: all that a summary depends on, besides the images.

    def summarise(self, encoded: Iterable[Arrays], count: int) -> Arrays:
        """Reduces the encoder's results for `count` images to arrays of bounded size."""

    def against(self, real: Arrays) -> Callable[[Arrays], dict[str, float]]:
        """The function that scores the summary of some samples against this one."""
