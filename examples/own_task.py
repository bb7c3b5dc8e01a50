"""Class-conditional flow matching (Lipman et al., 2023), as a task of your own.

Run `python examples/own_task.py`, or `jaxgan train --config=examples/own_task.py`.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxgan


class Velocity(nn.Module):
    """Which way a noisy image at time t should move. A small U-Net."""

    classes: int
    width: int

    @nn.compact
    def __call__(self, x, t, labels):
        clock = jnp.sin(t[:, None] * jnp.geomspace(1, 100, 16))
        context = nn.silu(nn.Dense(64)(clock) + 8 * nn.Embed(self.classes, 64)(labels))

        def block(h, width, stride=1):
            h = nn.Conv(width, (3, 3), stride)(h)
            gain, shift = jnp.split(nn.Dense(2 * width)(context)[:, None, None], 2, axis=-1)
            return nn.silu(h * (1 + gain) + shift)

        top = block(x, self.width)
        middle = block(top, 2 * self.width, stride=2)
        h = block(block(middle, 4 * self.width, stride=2), 4 * self.width)
        for skip in (middle, top):
            h = jax.image.resize(h, (*skip.shape[:3], h.shape[3]), "nearest")
            h = block(jnp.concatenate([h, skip], axis=-1), skip.shape[3])
        return nn.Conv(x.shape[3], (3, 3), kernel_init=nn.initializers.zeros)(h)


class FlowTask(jaxgan.ImageTask):
    inference_player = "flow"  # The player that is sampled and exported.

    def __init__(self, config, facts, devices):
        super().__init__(config, facts, devices)
        self.network = Velocity(self.classes, config.model.width)
        rate = jaxgan.rate_schedule(config.optimizer, config.steps, config.optimizer.learning_rate)
        self.optimizer = optax.adam(rate)
        self.integrate = jax.jit(self._integrate)

    def init_state(self, key):
        inputs = jnp.zeros((1, *self.image_shape)), jnp.zeros(1), jnp.zeros(1, int)
        return {"flow": jaxgan.Player.create(self.network.init(key, *inputs), self.optimizer)}

    def schedule(self):
        return [jaxgan.Update("flow", self.update)]

    def update(self, state, batch, key):
        images, (noise_key, time_key) = batch["image"] / 127.5 - 1, jax.random.split(key)
        noise = jax.random.normal(noise_key, images.shape)
        t = jax.random.uniform(time_key, (len(images),))
        noise, t = self.devices.shard_batch((noise, t))  # Each device draws its own rows.
        between = noise + t[:, None, None, None] * (images - noise)

        def loss(params):
            velocity = self.network.apply({"params": params}, between, t, batch["label"])
            return jnp.mean((velocity - (images - noise)) ** 2)

        value, gradients = jax.value_and_grad(loss)(state["flow"].params)
        return {"flow": state["flow"].apply_gradients(gradients, self.optimizer)}, {"loss": value}

    def _integrate(self, weights, noise, labels, steps=20):
        def step(number, x):
            t = jnp.full(len(x), number / steps)
            return x + self.network.apply(weights, x, t, labels) / steps

        return jax.lax.fori_loop(0, steps, step, noise)

    def preview(self, weights):
        return jaxgan.Report(pictures={"samples": self.model(weights).sample().grid()})

    def model(self, weights):
        return FlowModel(self, weights)


class FlowModel(jaxgan.ImageModel):
    def sample(self, count=64, classes=(), seed=0):
        task, labels = self.task, self.cycle_labels(count, classes)
        noise = np.random.default_rng(seed).standard_normal((count, *task.image_shape), np.float32)
        images = task.integrate(self.weights, *task.devices.replicate((noise, labels)))
        pixels = np.rint((task.devices.fetch(images) + 1) * 127.5)
        return jaxgan.Samples(pixels.clip(0, 255).astype(np.uint8), labels)


jaxgan.register_task(
    "flow",
    FlowTask,
    defaults={
        "steps": 1500,
        "sample_every": 500,
        "data": jaxgan.image_defaults(source="builtin:fashion_mnist", image_size=28),
        "model": {"width": 16},
        "optimizer": {"learning_rate": 3e-3, "schedule": "cosine", "warmup_steps": 50},
    },
)


def get_config():
    return jaxgan.default_config("flow")


if __name__ == "__main__":
    jaxgan.train(get_config(), "runs/own_task")
