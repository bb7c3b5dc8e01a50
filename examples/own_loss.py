"""The least-squares GAN (Mao et al., 2017), on the built-in networks.

Run `python examples/own_loss.py`, or `jaxgan train --config=examples/own_loss.py`.
"""

import jaxgan

jaxgan.register_loss(
    "least_squares",
    critic=lambda real, fake: ((real - 1) ** 2 + fake**2) / 2,
    generator=lambda real, fake: (fake - 1) ** 2 / 2,
)


def get_config():
    schedule = {"schedule": "cosine", "warmup_steps": 50}
    changes = {"loss": "least_squares", "pair_labels": True, "optimizer": schedule}
    return jaxgan.load_config("sagan.py:quick", changes)


if __name__ == "__main__":
    jaxgan.train(get_config(), "runs/own_loss")
