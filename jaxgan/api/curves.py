"""A run's metrics against its steps."""

import fnmatch
import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxgan.errors import UserError

_MOST_MARKED_POINTS = 30


class Curves(Figure):
    """A figure that shows itself in a notebook, without pyplot and its global state."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=100)
        return buffer.getvalue()


def draw(rows: Sequence[Mapping[str, Any]], patterns: Sequence[str]) -> Curves:
    series: dict[str, dict[int, float]] = {}
    for row in rows:
        for key, value in row.items():
            if key != "step" and isinstance(value, int | float):
                series.setdefault(key, {})[row["step"]] = value
    figure = Curves((4.5 * len(patterns), 3), layout="constrained")
    for number, pattern in enumerate(patterns, 1):
        if not (keys := fnmatch.filter(series, pattern)):
            raise UserError(
                f"The run has logged no number {pattern!r}. It has: {', '.join(series) or 'none'}."
            )
        axes = figure.add_subplot(1, len(patterns), number, xlabel="step")
        for key in keys:
            marker = "." if len(series[key]) <= _MOST_MARKED_POINTS else ""
            axes.plot(list(series[key]), list(series[key].values()), marker=marker, label=key)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.grid(alpha=0.3)
        axes.legend()
    return figure
