"""Finding and converting the weights of pretrained networks."""
