"""A GAN of your own: `python examples/own_network.py`, or `jaxgan train --config=THIS_FILE`."""

import flax.linen as nn
import jax.numpy as jnp

import jaxgan


class Generator(nn.Module):
    spec: jaxgan.Spec
    hidden: int

    @nn.compact
    def __call__(self, z, labels, train):
        x = nn.Dense(self.hidden)(z) + nn.Embed(self.spec.classes, self.hidden)(labels) * 8
        x = nn.relu(nn.BatchNorm(use_running_average=not train)(x))
        x = nn.relu(nn.Dense(self.hidden)(x))
        return jnp.tanh(nn.DenseGeneral(self.spec.shape)(x))


class Critic(nn.Module):
    classes: int
    hidden: int

    @nn.compact
    def __call__(self, images, labels, train):
        x = nn.leaky_relu(nn.Dense(self.hidden)(images.reshape(len(images), -1)), 0.2)
        x = nn.Dropout(0.1, deterministic=not train)(x)
        x = nn.leaky_relu(nn.Dense(self.hidden)(x), 0.2)
        return nn.Dense(1)(x)[:, 0] + (x * nn.Embed(self.classes, self.hidden)(labels)).sum(axis=1)


@jaxgan.register_gan("mlp")
def networks(spec, hidden=128):
    return Generator(spec, hidden), Critic(spec.classes, hidden)


def get_config():
    model = {"blocks": "mlp", "options": {"hidden": 256}}
    return jaxgan.load_config("sagan.py:quick", {"model": model, "steps": 3000})


if __name__ == "__main__":
    jaxgan.train(get_config(), "runs/own_network")
