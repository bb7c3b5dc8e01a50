"""Enlarging and restoring pictures: a translation that can make its own inputs."""
