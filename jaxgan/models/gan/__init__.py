"""The built-in generators and critics, and their layers."""

from jaxgan.models.gan.sagan import Critic, Generator

__all__ = ["Critic", "Generator"]
