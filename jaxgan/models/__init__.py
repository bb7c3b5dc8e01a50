"""Mathematics only: no config objects, meshes, files or TensorFlow."""
