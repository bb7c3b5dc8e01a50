"""The networks that classify images, and whose features score them."""
