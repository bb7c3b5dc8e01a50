"""Networks that turn one picture into another.

A generator has a `stride`, which must divide a picture's sides, and a `halo`: the pixels around a
tile that can change it. Pixels are floats in [-1, 1].
"""
