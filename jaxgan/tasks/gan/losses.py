"""Adversarial losses, as functions of logits."""

import dataclasses

import jax
import jax.numpy as jnp
from jax.nn import relu, softplus

from jaxgan import user_code
from jaxgan.errors import UserError
from jaxgan.registry import LOSSES, Loss

HINGE = Loss(
    critic=lambda real, fake: relu(1 - real) + relu(1 + fake),
    generator=lambda real, fake: -fake,
)
NON_SATURATING = Loss(
    critic=lambda real, fake: softplus(-real) + softplus(fake),
    generator=lambda real, fake: softplus(-fake),
)
WASSERSTEIN = Loss(
    critic=lambda real, fake: fake - real,
    generator=lambda real, fake: -fake,
    relative=True,
)
RELATIVISTIC = Loss(
    critic=lambda real, fake: softplus(fake - real),
    generator=lambda real, fake: softplus(real - fake),
    paired=True,
    relative=True,
)
# In these two, the critic's loss is halved, as in pix2pix and CycleGAN.
LEAST_SQUARES = Loss(
    critic=lambda real, fake: (jnp.square(real - 1) + jnp.square(fake)) / 2,
    generator=lambda real, fake: jnp.square(fake - 1),
)
CROSS_ENTROPY = dataclasses.replace(
    NON_SATURATING, critic=lambda real, fake: NON_SATURATING.critic(real, fake) / 2
)


def checked(name: str, rows: int) -> Loss:
    """The registered loss. It is paired if the generator's side reads the real logits."""
    loss, logits = LOSSES[name], jax.ShapeDtypeStruct((rows,), jnp.float32)
    for player in ("critic", "generator"):
        what = f"The {player}'s function of the loss {name!r}"
        with user_code.reporting_faults(f"{what} failed when called as (real, fake)"):
            traced = jax.make_jaxpr(getattr(loss, player))(logits, logits)
        if (shapes := [each.shape for each in traced.out_avals]) not in ([(rows,)], [()]):
            raise UserError(
                f"{what} returns shapes {shapes} for {rows} logits, but must return one loss for "
                "each example."
            )
    generator = traced.jaxpr
    read = [*generator.outvars, *(each for step in generator.eqns for each in step.invars)]
    reads_real = any(each is generator.invars[0] for each in read)
    return dataclasses.replace(loss, paired=loss.paired or reads_real)
