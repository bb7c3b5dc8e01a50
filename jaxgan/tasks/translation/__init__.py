"""Turning one picture into another: pix2pix, CycleGAN, and their lighter kin."""
