"""Makes builtin:fashion_mnist: the first 600 training images of each class, in their order.

Usage: python tests/golden/make_fashion_sample.py FOLDER_OF_IDX_FILES
"""

import gzip
import pathlib
import sys

import numpy as np

OUT = pathlib.Path(__file__).parents[2] / "jaxgan/data/images/fashion_mnist/sample.npz"
PER_CLASS = 600
CLASS_NAMES = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"


def read_idx(path: pathlib.Path, header_bytes: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


def main(folder: pathlib.Path) -> None:
    images = read_idx(folder / "train-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    labels = read_idx(folder / "train-labels-idx1-ubyte.gz", 8)
    chosen = np.sort(np.ravel([np.flatnonzero(labels == each)[:PER_CLASS] for each in range(10)]))
    np.savez_compressed(
        OUT,
        images=images[chosen],
        labels=labels[chosen],
        class_names=CLASS_NAMES.split(","),
    )


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
