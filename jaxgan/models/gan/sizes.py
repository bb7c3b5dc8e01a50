"""Which image sizes a generator can reach by doubling a small first map."""

from typing import NamedTuple

_SHORTEST = 4  # Of the first map's longer side.
_LONGEST = 15


class Pyramid(NamedTuple):
    """64 x 64 is a 4 x 4 map doubled four times, 64 x 48 starts at 4 x 3, and 72 x 72 at 9 x 9."""

    height: int  # Of the first map.
    width: int
    doublings: int

    @classmethod
    def of(cls, height: int, width: int) -> "Pyramid":
        doublings = 0
        while height % 2 == width % 2 == 0 and max(height, width) >= 2 * _SHORTEST:
            height, width, doublings = height // 2, width // 2, doublings + 1
        return cls(height, width, doublings)

    @property
    def is_usable(self) -> bool:
        return self.doublings > 0 and max(self.height, self.width) <= _LONGEST

    @property
    def resolutions(self) -> list[int]:
        """The nominal side of each map, from 4 up, which gives a block its name and its width."""
        return [4 * 2**level for level in range(self.doublings + 1)]
