"""Predicting and writing text, a character at a time."""
