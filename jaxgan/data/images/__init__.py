"""Sources of images, and decoding them."""
