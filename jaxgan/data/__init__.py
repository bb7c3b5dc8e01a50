"""Sources, order, decoding and packing. TensorFlow is imported here, late."""
