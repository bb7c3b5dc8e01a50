"""Writing a character LSTM's samples to a file, or to standard output as they are made."""

import os
import sys
from collections.abc import Iterator
from typing import Any

from jaxgan.cli.samples import writing
from jaxgan.cli.samples.sample_files import check_destination
from jaxgan.data.text import text_files
from jaxgan.errors import UserError
from jaxgan.io import storage
from jaxgan.settings.language import MAX_SAMPLE_LENGTH
from jaxgan.tasks.language.model import LanguageModel
from jaxgan.training.cluster import hosts

MOST_TEXTS = 10_000
SEPARATOR = "\n" + "-" * 40 + "\n"


def write_texts(
    model: LanguageModel,
    out: str | None,
    *,
    prompt: str = "",
    prompt_file: str = "",
    count: int = 1,
    seed: int = 0,
    overwrite: bool = False,
    **drawing: Any,
) -> None:
    """Text number n has the seed `seed` + n. `drawing` goes to `LanguageModel.stream`."""
    if not 1 <= count <= MOST_TEXTS:
        raise UserError(f"--count is {count}, but must be from 1 to {MOST_TEXTS:,}.")
    if prompt and prompt_file:
        raise UserError("Give either --prompt or --prompt_file.")
    if prompt_file:
        prompt = _read_prompt(prompt_file)
    if out:
        check_destination(out, model, prompt_file, overwrite=overwrite)

    def pieces() -> Iterator[str]:
        for number in range(count):
            text = model.stream(prompt, seed=seed + number, **drawing)
            yield SEPARATOR if number else ""
            yield from text

    if out:
        writing.write_file(out, "".join(pieces()).encode())
        return
    try:
        for piece in pieces():  # Every host takes part in the drawing.
            _show(piece)
        _show("\n")
    except BrokenPipeError:  # A reader such as `head` has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _read_prompt(name: str) -> str:
    """The last line break is dropped, since editors add one unasked."""
    path = storage.absolute(name)
    if not storage.exists(path) or storage.is_folder(path):
        raise UserError(f"--prompt_file names no file: {name}.")
    (file,) = text_files.identify({path: True}, "auto", "none")
    prompt = ""
    for piece in file.pieces():
        if len(prompt := prompt + piece) > MAX_SAMPLE_LENGTH + 1:
            raise UserError(f"{name} is too long. Keep it to {MAX_SAMPLE_LENGTH:,} characters.")
    return prompt.removesuffix("\n")


def _show(text: str) -> None:
    if hosts.is_first():
        sys.stdout.buffer.write(text.encode())  # Whatever the locale.
        sys.stdout.buffer.flush()
