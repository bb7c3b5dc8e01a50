"""What `jaxgan.train` returns."""

import functools
import re
from typing import TYPE_CHECKING, Any, TypedDict

from etils import epath
from ml_collections import ConfigDict

from jaxgan.api.models import load
from jaxgan.devices import Devices
from jaxgan.display import notebook
from jaxgan.errors import UserError
from jaxgan.io import files
from jaxgan.tasks.base import Model
from jaxgan.training.workdir import best
from jaxgan.training.workdir.checkpoints import saved_steps
from jaxgan.training.workdir.jsonl import JsonlWriter
from jaxgan.training.workdir.resuming import read_workdir

if TYPE_CHECKING:
    from jaxgan.api.curves import Curves


class BestScore(TypedDict):
    step: int
    metric: str
    score: float
    path: str  # `jaxgan.load` opens it.


class Result:
    """The run in `workdir`, as it stands now. A notebook shows its curves and newest samples."""

    def __init__(
        self,
        workdir: epath.PathLike,
        devices: Devices | None = None,
        *,
        config: ConfigDict | None = None,
    ) -> None:
        """`config` stands in for the stored one, if an evaluator has ended before the run began."""
        self.workdir: epath.Path = files.absolute(workdir)
        manifest = read_workdir(self.workdir)
        if not (config := manifest.config if manifest else config):
            raise UserError(f"{workdir} is not the workdir of a run.")
        self.config: ConfigDict = config
        self.step: int = max(saved_steps(self.workdir), default=0)
        self.history: list[dict[str, Any]] = JsonlWriter(self.workdir).rows()
        self.best: BestScore | None = _best(self.workdir)
        self._devices = devices

    @functools.cached_property
    def model(self) -> Model:
        """The model at `step`. It is loaded on first use, so a sweep does not fill the memory."""
        return load(self.workdir, self.step, self._devices, quiet=True)

    def plot(self, *keys: str) -> "Curves":
        """A Matplotlib figure with a panel for each key or glob pattern of `history`.

        By default it has the losses, and the score that picks the best checkpoint.
        """
        from jaxgan.api import curves

        has_loss = any(key.startswith("loss") for row in self.history for key in row)
        losses = "loss*" if has_loss else "steps_per_second"  # A user's task may log none.
        scores = [self.best["metric"]] if self.best else []
        return curves.draw({"": self.history}, keys or [losses, *scores])

    def __repr__(self) -> str:
        text = f"The run in {self.workdir}, at step {self.step:,} of {self.config.steps:,}"
        if top := self.best:
            text += f". Its best {top['metric']} is {top['score']:.4g}, at step {top['step']:,}"
        return f"{text}."

    def _repr_html_(self) -> str:
        pictures = {"curves": self.plot()._repr_png_()} if self.history else {}
        texts = {}
        for name, path in self._newest_samples().items():
            if path.suffix == ".png":
                pictures[name] = path.read_bytes()
            else:
                texts[name] = path.read_text()
        return notebook.card(repr(self), (), pictures, texts)

    def _newest_samples(self) -> dict[str, epath.Path]:
        newest = {}
        for path in sorted((self.workdir / "samples").glob("*")):
            match = re.fullmatch(r"(.+)_(\d+)\.(png|txt)", path.name)
            if match and int(match[2]) <= self.step:
                newest[match[1]] = path
        return newest


def _best(workdir: epath.Path) -> BestScore | None:
    if not (records := best.by_method(best.read_records(workdir))):
        return None
    top, path = records[0], str(workdir / records[0].folder)
    return BestScore(step=top.step, metric=top.metric, score=top.score, path=path)
