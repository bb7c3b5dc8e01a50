"""What a run stores: its config, checkpoints, metrics and lock."""
