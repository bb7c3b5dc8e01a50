"""TFRecord, ArrayRecord and TFDS files: their layout, index, shuffle and reading."""
