"""Consistency regularisation (Zhang et al., 2020), as a term of the critic's loss.

jaxgan train --config=examples/own_term.py --config.terms.consistency=10
"""

import jax
import jax.numpy as jnp

import jaxgan


@jaxgan.register_term("consistency", player="critic")
def consistency(step):
    """The critic should think the same of a real image when it is mirrored and shifted."""
    shift = jax.random.randint(step.key, (2,), -2, 3)
    moved = jnp.roll(step.real[:, :, ::-1], shift, axis=(1, 2))
    return jnp.square(step.critic(step.real, step.labels) - step.critic(moved, step.labels)).mean()


def get_config():
    return jaxgan.load_config("sagan.py:quick", {"terms.consistency": 1.0})


if __name__ == "__main__":
    jaxgan.train(get_config(), "runs/own_term")
