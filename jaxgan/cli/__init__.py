"""Flags and commands. Nothing else parses arguments or prints."""
