"""Train GANs, a character LSTM and image classifiers with JAX."""

from typing import TYPE_CHECKING, Any

from jaxgan import data as data  # Now, since it has a setting that TensorFlow reads as it loads.
from jaxgan.errors import Diverged, Stopped, UserError
from jaxgan.version import __version__

if TYPE_CHECKING:
    from jaxgan.settings.loading import load_config
    from jaxgan.shipping.loading import load
    from jaxgan.training.run import train

__all__ = ["Diverged", "Stopped", "UserError", "__version__", "load", "load_config", "train"]


def __getattr__(name: str) -> Any:
    """Imports JAX only on first use, so that `jaxgan --help` is quick."""
    if name == "load":
        from jaxgan.shipping.loading import load

        return load
    if name == "load_config":
        from jaxgan.settings.loading import load_config

        return load_config
    if name == "train":
        from jaxgan.training.run import train

        return train
    raise AttributeError(f"module 'jaxgan' has no attribute {name!r}")
