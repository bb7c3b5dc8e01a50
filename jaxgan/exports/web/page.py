"""Joins this folder's files and a generator's facts into one index.html."""

import importlib.resources
import json
import string

from jaxgan.tasks.gan.model import GanModel

LITERT_JS_VERSION = "2.5.3"
_SCRIPTS = ("latents.js", "png.js", "enlarging.js", "generator.js", "address.js", "controls.js")


def render(model: GanModel, title: str) -> bytes:
    height, width, channels = model.task.image_shape
    facts = {
        "title": title,
        "classNames": model.class_names,
        "zDim": model.z_dim,
        "height": height,
        "width": width,
        "channels": channels,
        "smooth": model.task.config.data.resize != "nearest",
        "runtimeVersion": LITERT_JS_VERSION,
    }
    page = string.Template(_read("index.html")).substitute(
        facts=json.dumps(facts).replace("<", r"\u003c"),  # So that no name can end its element.
        style=_read("style.css"),
        script="\n".join(map(_read, _SCRIPTS)),
    )
    return page.encode()


def _read(name: str) -> str:
    return importlib.resources.files(__package__).joinpath(name).read_text("utf-8")
