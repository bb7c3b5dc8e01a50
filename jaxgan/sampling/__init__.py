"""Drawing with a trained generator: images, grids, films, and the latent of a photo."""
