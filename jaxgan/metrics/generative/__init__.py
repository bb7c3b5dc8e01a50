"""Scores that compare generated images with real ones."""
