"""Each task joins models, data and metrics into a schedule of updates."""
