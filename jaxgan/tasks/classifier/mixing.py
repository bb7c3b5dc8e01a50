"""Mixup (Zhang et al., 2018) and CutMix (Yun et al., 2019), made on the devices."""

import dataclasses

import jax
import jax.numpy as jnp

from jaxgan.devices import Devices

_STREAM = 2**30 + 2  # Beyond the streams that a network's own draws take from the same key.


@dataclasses.dataclass(frozen=True)
class Mixing:
    """Each value is the parameter of a beta distribution, or 0 for none of that kind."""

    mixup: float
    cutmix: float

    def __call__(
        self, images: jax.Array, targets: jax.Array, key: jax.Array, devices: Devices
    ) -> tuple[jax.Array, jax.Array]:
        """Mixes each row with the one before it, so only one row of each device travels."""
        if not self.mixup and not self.cutmix:
            return images, targets
        keys = devices.shard_batch(jax.random.split(jax.random.fold_in(key, _STREAM), len(images)))
        masks = jax.vmap(lambda key: self._mask(key, *images.shape[1:3]))(keys)
        shares = masks.mean(axis=(1, 2))[:, None]
        return (
            images + masks[..., None] * (jnp.roll(images, 1, axis=0) - images),
            targets + shares * (jnp.roll(targets, 1, axis=0) - targets),
        )

    def _mask(self, key: jax.Array, height: int, width: int) -> jax.Array:
        """The other image's share of each pixel. With both kinds, each has half the chance."""
        kind_key, share_key, centre_key = jax.random.split(key, 3)
        chance = 0.5 if self.mixup and self.cutmix else float(self.cutmix > 0)
        cuts = jax.random.bernoulli(kind_key, chance)
        alpha = jnp.where(cuts, self.cutmix, self.mixup)
        share = jax.random.beta(share_key, alpha, alpha)
        rows, columns = (
            jnp.abs((jnp.arange(side) + 0.5) / side - centre) < jnp.sqrt(share) / 2
            for side, centre in zip(
                (height, width), jax.random.uniform(centre_key, (2,)), strict=True
            )
        )
        return jnp.where(cuts, rows[:, None] & columns, share)
