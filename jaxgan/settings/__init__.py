"""Config keys: their defaults, their checks and how a config is loaded."""
