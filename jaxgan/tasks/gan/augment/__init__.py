"""Differentiable augmentation of what the critic sees."""
