"""Convolutions in the form that is quickest on each device."""
