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


def draw(runs: Mapping[str, Sequence[Mapping[str, Any]]], patterns: Sequence[str]) -> Curves:
    """A panel for each pattern. `runs` has each run's rows, under the name for its curves."""
    series: dict[str, dict[str, dict[int, float]]] = {}
    for name, rows in runs.items():
        for row in rows:
            for key, value in row.items():
                if key != "step" and isinstance(value, int | float):
                    series.setdefault(key, {}).setdefault(name, {})[row["step"]] = value
    figure = Curves((4.5 * len(patterns), 3), layout="constrained")
    for number, pattern in enumerate(patterns, 1):
        if not (keys := fnmatch.filter(series, pattern)):
            raise UserError(
                f"The run has logged no number {pattern!r}. It has: {', '.join(series) or 'none'}."
            )
        axes = figure.add_subplot(1, len(patterns), number, xlabel="step")
        if len(runs) > 1:
            axes.set_title(pattern)
        for key in keys:
            for name, points in series[key].items():
                marker = "." if len(points) <= _MOST_MARKED_POINTS else ""
                label = name.replace("$", r"\$") if len(runs) > 1 else key
                axes.plot(list(points), list(points.values()), marker=marker, label=label)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.grid(alpha=0.3)
        axes.legend()
    return figure
