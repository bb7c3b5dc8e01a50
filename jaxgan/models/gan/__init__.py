"""The built-in generators and critics, and their layers."""

from etils import epy

# Only on first use, so that checking a config's size does not import JAX.
with epy.lazy_api_imports(globals()):
    from jaxgan.models.gan.sagan import Critic, Generator

__all__ = ["Critic", "Generator"]
