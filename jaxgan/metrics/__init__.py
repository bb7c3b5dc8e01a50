"""Scores for generated images and for classifiers."""
