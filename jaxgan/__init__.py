"""Train GANs, a character LSTM and image classifiers with JAX."""
