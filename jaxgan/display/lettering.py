"""Class names as text that a picture can show."""

import functools
import logging
import unicodedata
from collections.abc import Sequence

from PIL import ImageFont

from jaxgan.display import printable

_log = logging.getLogger(__name__)

_SIZE = 12
_LONGEST = 32
# Drawing these needs a text shaper, which Pillow has on some machines only.
_NEEDS_SHAPING = ("R", "AL", "NSM")


def legible(names: Sequence[str], numbers: Sequence[int] = ()) -> list[str]:
    """Each name on one short line, or its number where the font lacks its script.

    The numbers are by default the names' positions. Their key goes to the log.
    """
    lines = [" ".join(unicodedata.normalize("NFC", name).split())[:_LONGEST] for name in names]
    key = {}
    for index, number in enumerate(numbers or range(len(names))):
        if not all(map(_can_draw, lines[index])):
            lines[index] = f"#{number}"
            key[lines[index]] = printable.name(names[index])
    if key:
        _log_once(", ".join(f"{number} is {name}" for number, name in key.items()))
    return lines


def font_for(lines: Sequence[str]) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    if all(line.isascii() for line in lines):
        return ImageFont.load_default(size=_SIZE)
    return ImageFont.truetype(_wide_font()[0], _SIZE)


def _can_draw(character: str) -> bool:
    if character.isascii():
        return character.isprintable()
    is_plain = unicodedata.bidirectional(character) not in _NEEDS_SHAPING
    return is_plain and character.isprintable() and ord(character) in _wide_font()[1]


@functools.cache
def _wide_font() -> tuple[str, frozenset[int]]:
    """The file and the characters of DejaVu Sans, which comes with Matplotlib."""
    import matplotlib  # Slow to import, and most names do not need it.
    from matplotlib import ft2font

    path = f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf"
    return path, frozenset(ft2font.FT2Font(path).get_charmap())


@functools.cache  # Every frame of a film has the same names.
def _log_once(key: str) -> None:
    _log.warning("Pictures show numbers for the class names that their font lacks: %s.", key)
