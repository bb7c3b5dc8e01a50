"""Writing a character LSTM's samples to a file, or to standard output as they are made."""

import logging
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
from jaxgan.tasks.language.copying import KnownText
from jaxgan.tasks.language.model import LanguageModel
from jaxgan.training.cluster import hosts

_log = logging.getLogger(__name__)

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
    lines: int | None = None,
    new: bool = False,
    source: str = "",
    overwrite: bool = False,
    **drawing: Any,
) -> None:
    """Text number n has the seed `seed` + n. `drawing` goes to `LanguageModel.stream`."""
    if not 1 <= count <= MOST_TEXTS:
        raise UserError(f"--count is {count}, but must be from 1 to {MOST_TEXTS:,}.")
    if prompt and prompt_file:
        raise UserError("Give either --prompt or --prompt_file.")
    if new and (lines is None or count > 1):
        raise UserError("--new goes with --lines N, and without --count.")
    if lines is not None and "length" in drawing:
        raise UserError("Give either --lines or --length.")
    if prompt_file:
        prompt = _read_prompt(prompt_file)
    if out:
        check_destination(out, model, prompt_file, source, overwrite=overwrite)
    known, drawn = _known_text(model, source, is_needed=new or bool(source)), list[str]()

    def pieces() -> Iterator[str]:
        for number in range(count):
            if lines is None:
                text = model.stream(prompt, seed=seed + number, **drawing)
                opening = next(text)
            else:
                made = model.stream_lines(
                    lines, prompt, known if new else None, seed + number, **drawing
                )
                text, opening = (f"{line}\n" for line in made), ""
            yield (SEPARATOR if lines is None else SEPARATOR[1:]) * bool(number) + opening
            for piece in text:
                drawn.append(piece)
                yield piece
            drawn.append("\n")

    if out:
        writing.write_file(out, "".join(pieces()).encode())
    else:
        try:
            for piece in pieces():  # Every host takes part in the drawing.
                _show(piece)
            _show("\n" * (lines is None))
        except BrokenPipeError:  # A reader such as `head` has seen enough.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return
    if known is not None:
        _log.info("%s", known.describe_copies("".join(drawn)))


def _known_text(model: LanguageModel, source: str, is_needed: bool) -> KnownText | None:
    try:
        return KnownText(model.task.config.data, source)
    except UserError:
        if is_needed:
            raise
        _log.info("The training text is not at hand. To look for copies, name it with --source.")
        return None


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
