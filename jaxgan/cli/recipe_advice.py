"""Which recipes suit what a user has in a folder."""

import shlex

from jaxgan.errors import UserError
from jaxgan.io import outputs, storage

_RECIPES = {
    "few_images.py:64": "new pictures like them",
    "classifier.py:quick": "a classifier, from class folders or a table of labels",
    "char_lstm.py:quick": "new text like it",
    "pix2pix.py:quick": "one side of each pair from the other",
    "cyclegan.py:quick": "pictures of one set in the look of the other",
    "upscale.py:quick": "an upscaler",
}
_TEXTS = (".txt", ".md", ".csv", ".tsv", ".json", ".jsonl")
_LOOKED_AT = 16


def examples() -> str:
    """For --help."""
    lines = [f"  {recipe:21}{purpose}" for recipe, purpose in _RECIPES.items()]
    return "\n".join(
        [
            "To try it with no data, and then on your own:\n",
            "  jaxgan train --config=sagan.py:quick",
            "  jaxgan train --config=few_images.py:64 --config.data.source=photos\n",
            "`jaxgan train FOLDER` says which recipe suits a folder. These are for a laptop:\n",
            *lines,
            "\nFor accelerators, leave out the variant after the colon, or take sagan.py, wgan.py,",
            "biggan.py, stylegan2.py or r3gan.py.",
        ]
    )


def for_source(source: str) -> str:
    """What `source` holds, and the commands that would train on it."""
    path = storage.absolute(source)
    if storage.is_folder(path) and outputs.is_run(path):
        return f"{source} is a run. To go on: jaxgan train --workdir={shlex.quote(source)}"
    if source.partition(":")[0].endswith(".py"):
        return f"A config needs its flag: jaxgan train --config={shlex.quote(source)}"
    try:
        held, recipes, flags = _look(path)
    except UserError as error:
        return f"Name a config; `jaxgan train --help` lists them. {error}"
    flags = [f"--config.data.source={shlex.quote(source)}", *flags]
    lines = [f"Name a config. {source} holds {held}."]
    for recipe in recipes:
        own = flags if recipe.startswith("few") else flags[:1]
        lines += [f"For {_RECIPES[recipe]}:", "  jaxgan train --config=" + " ".join([recipe, *own])]
    return "\n".join(lines)


def _look(path: str) -> tuple[str, list[str], list[str]]:
    """What it holds, the recipes with the likeliest first, and any flags for a GAN."""
    from jaxgan.data import contents
    from jaxgan.data.images import image_source, survey

    generate, classify, write, pairs, sets, upscale = _RECIPES
    found = contents.Contents.of(path)
    others = [name.lower() for name in found.others if not contents.is_about_data(name)]
    if found.records or any(name.endswith((".npz", ".npy")) for name in others):
        return "records or arrays", [generate, classify], []
    if not found.images:
        if not any(name.removesuffix(".gz").endswith(_TEXTS) for name in others):
            raise UserError(f"{path} holds neither pictures nor text. {contents.KINDS}")
        return "text", [write], []
    held = f"{len(found.images):,} pictures"
    folders = {name.rpartition("/")[0].lower() for name in found.images}
    if {"traina", "trainb"} <= {each.rpartition("/")[2] for each in folders}:
        return f"{held} in two sets", [sets, pairs], []
    some = (found.images[n] for n in image_source.spread(len(found.images), _LOOKED_AT))
    seen = survey.of(storage.read(f"{found.root}/{name}") for name in some)
    flags = ["--config.data.channels=4"] * bool(seen["transparent"].any())
    if any(name.endswith((".csv", ".tsv")) for name in others):
        return f"{held} and a table", [classify, generate], flags
    if (seen["width"] == 2 * seen["height"]).all():
        return f"{held} that look like pairs side by side", [pairs, generate], flags
    if len(folders) > 1:
        return f"{held} in {len(folders):,} folders", [generate, classify, upscale], flags
    return held, [generate, upscale], flags
