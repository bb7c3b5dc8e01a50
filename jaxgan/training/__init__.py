"""The one loop, and what surrounds it: compiling, checkpoints, reports and hosts."""
