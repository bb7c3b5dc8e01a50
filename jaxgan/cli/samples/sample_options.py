"""The flags of `jaxgan sample` for a GAN, and the latents that they choose."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxgan.display import films, pictures
from jaxgan.errors import UserError
from jaxgan.sampling import grids
from jaxgan.sampling.classes import Classes
from jaxgan.sampling.latents import MAX_LATENTS, Latents, parse_numbers
from jaxgan.tasks.gan.model import GanModel

MAX_SAMPLES = 10_000_000
_LARGEST = 4096
_ONLY_WITH_LATENTS = ("mix", "seconds", "fps", "show_seeds")
_ONLY_WITHOUT_LATENTS = ("seed", "count", "per_class")


@dataclasses.dataclass(frozen=True)
class SampleOptions:
    view: str = ""
    classes: Classes = ()
    per_class: int | None = None
    count: int | None = None
    seed: int = 0
    truncation: float | None = None
    source: str = ""
    psi: float = 1.0
    seeds: str | None = None
    latents: Sequence[str] = ()
    mix: str | None = None
    mix_slots: str | None = None
    seconds: float | None = None
    fps: float | None = None
    columns: int | None = None
    show_seeds: bool = False
    size: int | None = None
    gap: int | None = None
    format: str | None = None

    def __post_init__(self) -> None:
        if self.per_class is not None and self.count is not None:
            raise UserError("Give --per_class or --count, not both.")
        for flag in ("per_class", "count", "columns"):
            if (value := getattr(self, flag)) is not None and not 1 <= value <= MAX_SAMPLES:
                raise UserError(f"--{flag} is {value}, but must be from 1 to {MAX_SAMPLES:,}.")
        for flag, least in {"size": 1, "gap": 0}.items():
            if (value := getattr(self, flag)) is not None and not least <= value <= _LARGEST:
                raise UserError(f"--{flag} is {value}, but must be from {least} to {_LARGEST:,}.")
        if self.view not in ("real", "neighbours"):
            self._refuse(["source"], "only --view real and --view neighbours show real images")
        if self.names_latents:
            self._refuse(_ONLY_WITHOUT_LATENTS, "--seeds and --latents say which pictures to draw")
        else:
            self._refuse(_ONLY_WITH_LATENTS, "neither --seeds nor --latents is given")
        if self.mix is None:
            self._refuse(["mix_slots"], "--mix is not given")
        if self.seeds is None and self.latents:
            self._refuse(["truncation"], "it cuts off the noise of seeds, and none is given")
        if self.view == "classes" and (self.seeds is None or self.latents or self.mix):
            raise UserError("--view classes takes --seeds, without --latents or --mix.")

    @property
    def names_latents(self) -> bool:
        return self.seeds is not None or bool(self.latents)

    @property
    def has_timing(self) -> bool:
        return self.seconds is not None or self.fps is not None

    def check_fits(self, suffix: str) -> None:
        """Refuses the flags that this kind of --out would ignore."""
        if is_sheet := suffix in pictures.KINDS:
            self._refuse(["seconds", "fps"], f"a {suffix} is no film")
        if not is_sheet or self.view not in ("", "classes"):
            self._refuse(["show_seeds"], "it is for a plain .png sheet")
        if not is_sheet or self.view or self.mix:
            self._refuse(["columns"], "it is for a plain .png sheet")
        if not is_sheet and (self.names_latents or suffix not in films.SUFFIXES):
            self._refuse(["gap"], "it is for a sheet")
        if suffix not in ("", ".zip") and self.format != pictures.KINDS.get(suffix):
            self._refuse(["format"], "it is for a folder or a .zip")

    def layout(self, model: GanModel) -> pictures.Layout:
        gap = pictures.GAP if self.gap is None else self.gap
        return pictures.Layout(self.size or 0, gap, model.task.config.data.resize != "nearest")

    def chosen(self, model: GanModel) -> Latents:
        """The files' latents, then the seeds'. --classes is for the seeds, if there are any."""
        if self.view == "classes":
            return self._each_seed_in_each_class(model)
        classes = self.classes if self.seeds is None else ()
        parts = [model.load_latents(path, classes) for path in self.latents]
        if self.seeds is not None:
            parts.append(model.latents(self.seeds, self.classes, truncation=self.truncation))
        return model.join(*parts)

    def mixed_in(self, model: GanModel) -> Latents:
        seeds = parse_numbers(self.mix or "")
        classes = np.resize(model.class_numbers(self.classes), len(seeds)) if self.classes else ()
        return model.latents(seeds, list(classes), truncation=self.truncation)

    def drawn(self, model: GanModel) -> Latents:
        """A latent for each picture: the chosen ones, or their mixtures."""
        if self.mix is None:
            return self.chosen(model)
        return model.mix(self.chosen(model), self.mixed_in(model), self.mix_slots)

    def rows(self, model: GanModel) -> np.ndarray:
        """The class of each row of a sheet."""
        return model.class_numbers(self.classes) if self.classes else grids.default_rows(model)

    def _refuse(self, flags: Sequence[str], reason: str) -> None:
        for flag in flags:
            if getattr(self, flag) != getattr(SampleOptions, flag):
                raise UserError(f"--{flag} has no meaning here, since {reason}.")

    def _each_seed_in_each_class(self, model: GanModel) -> Latents:
        if not model.class_names:
            raise UserError("This model has no classes. Drop --view classes.")
        seeds, rows = parse_numbers(self.seeds or ""), self.rows(model)
        if len(seeds) * len(rows) > MAX_LATENTS:
            raise UserError(f"That is over the limit of {MAX_LATENTS:,} pictures. Ask for fewer.")
        labels = rows.repeat(len(seeds)).tolist()
        return model.latents(seeds, labels, truncation=self.truncation)
