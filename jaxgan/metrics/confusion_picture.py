"""Drawing a confusion matrix."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from jaxgan.display import pictures

MAX_CLASSES = 2000

_WHITE = np.array([255, 255, 255])
_BLUE = np.array([8, 69, 148])
_RED = np.array([190, 30, 30])
_LINE = 14  # Pixels for a line of text.
_ROOM_FOR_COUNT = 32


def confusion_picture(matrix: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """uint8 HWC. A cell's depth is its share of the row: blue if right and red if wrong.

    Names and counts are written in as long as the cells have room for them.
    """
    cell = int(np.clip(MAX_CLASSES // len(matrix), 1, 48))
    # The root lets rare mistakes show.
    depth = np.sqrt(matrix / np.maximum(matrix.sum(1, keepdims=True), 1))
    ink = np.where(np.eye(len(matrix), dtype=bool)[..., None], _BLUE, _RED)
    colours = np.rint(_WHITE + depth[..., None] * (ink - _WHITE)).astype(np.uint8)
    cells = Image.fromarray(colours.repeat(cell, axis=0).repeat(cell, axis=1))
    if cell >= _ROOM_FOR_COUNT:
        draw, font = ImageDraw.Draw(cells), ImageFont.load_default(size=12)
        for row, column in np.argwhere(matrix):
            centre = (column + 0.5) * cell, (row + 0.5) * cell
            colour = "white" if depth[row, column] > 0.6 else "black"
            draw.text(centre, str(matrix[row, column]), colour, font, anchor="mm")

    return np.asarray(_with_axes(cells, names if cell >= _LINE else (), cell))


def _with_axes(cells: Image.Image, names: Sequence[str], cell: int) -> Image.Image:
    font, strip = ImageFont.load_default(size=12), pictures.name_strip(names, cell, cells.height)
    # Turned anticlockwise, the strip of names for the rows fits below the columns.
    left, top = strip.width, 2 * _LINE
    size = max(left + cells.width + _LINE, 240), top + cells.height + strip.width
    sheet = Image.new("RGB", size, "white")
    sheet.paste(strip, (0, top))
    sheet.paste(strip.rotate(90, expand=True), (left, top + cells.height))
    sheet.paste(cells, (left, top))
    draw = ImageDraw.Draw(sheet)
    draw.rectangle((left - 1, top - 1, left + cells.width, top + cells.height), outline="grey")
    draw.text((6, _LINE), "Rows: true class. Columns: predicted.", "black", font, anchor="lm")
    return sheet
