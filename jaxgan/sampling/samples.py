"""Generated images with their labels."""

from typing import NamedTuple

import numpy as np

from jaxgan.display import notebook, pictures


class Samples(NamedTuple):
    """Generated images. A notebook shows them as a grid."""

    images: np.ndarray  # uint8 NHWC
    labels: np.ndarray

    def grid(self, columns: int = 0) -> np.ndarray:
        """One uint8 HWC picture, square unless `columns` is given."""
        return pictures.grid(self.images, columns)

    def _repr_png_(self) -> bytes:
        return pictures.encode_png(pictures.grid(self.images[: notebook.MOST_IMAGES]))
