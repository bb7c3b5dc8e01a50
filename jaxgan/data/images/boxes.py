"""Where a crop lies in an image, and where an image lies in its padding."""

from typing import NamedTuple

Size = tuple[int, int]  # Height and width.


class Box(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    @property
    def size(self) -> Size:
        return self.height, self.width

    @property
    def corners(self) -> tuple[int, int, int, int]:
        """In Pillow's order."""
        return self.left, self.top, self.left + self.width, self.top + self.height


def central_box(within: Size, like: Size) -> Box:
    """The largest box in the middle of `within` that has the proportions of `like`."""
    height = min(max(round(within[1] * like[0] / like[1]), 1), within[0])
    width = min(max(round(within[0] * like[1] / like[0]), 1), within[1])
    return Box((within[0] - height + 1) // 2, (within[1] - width + 1) // 2, height, width)
