"""Trained models on their way in and out: sample files, exports and imports."""
