"""The public functions. Each does what the command of its name does, and returns its findings."""
