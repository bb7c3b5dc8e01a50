"""Starting a GAN from the networks of another run."""
