"""Trained models on their way in and out: loading, sample files, exports and imports."""
