"""Writing a prompt in the characters that a model knows."""

import functools
import logging
import unicodedata

from jaxgan.data.text.text_files import normalize
from jaxgan.data.text.tokens import name_characters
from jaxgan.errors import UserError
from jaxgan.settings.language import MAX_SAMPLE_LENGTH

_log = logging.getLogger(__name__)

# Each row holds ways to write one sign, of which the first that the model knows is used.
_LOOK_ALIKES = (
    ("'", "\N{RIGHT SINGLE QUOTATION MARK}", "\N{LEFT SINGLE QUOTATION MARK}", "\u02bc", "`"),
    ('"', "\N{RIGHT DOUBLE QUOTATION MARK}", "\N{LEFT DOUBLE QUOTATION MARK}", "\u201e"),
    ("\N{EM DASH}", "--", "\N{EN DASH}", "-"),
    ("-", "\N{HYPHEN}", "\N{NON-BREAKING HYPHEN}", "\N{MINUS SIGN}", "\N{EN DASH}"),
    (" ", "\N{NO-BREAK SPACE}", "\t"),
)
_OPENING_QUOTES = {"'": "\N{LEFT SINGLE QUOTATION MARK}", '"': "\N{LEFT DOUBLE QUOTATION MARK}"}


def in_vocabulary(prompt: str, vocabulary: str, name: str = "The prompt") -> str:
    """The normalised prompt, with a look-alike for each character that `vocabulary` lacks."""
    if not isinstance(prompt, str):
        raise UserError(f"{name} must be a string, not {type(prompt).__name__}.")
    if len(prompt) > MAX_SAMPLE_LENGTH:
        raise UserError(f"{name} has {len(prompt):,} characters; keep it to {MAX_SAMPLE_LENGTH:,}.")
    prompt, known = normalize(prompt), set(vocabulary)
    written = [
        each if each in known else _look_alike(each, before, known)
        for before, each in zip(" " + prompt, prompt, strict=False)
    ]
    pairs = dict.fromkeys(pair for pair in zip(prompt, written, strict=True) if pair[0] != pair[1])
    if unknown := [typed for typed, used in pairs if not used]:
        raise UserError(
            f"{name} has characters that are not in the training text: "
            f"{name_characters(unknown)}. Remove or replace them."
        )
    if pairs:
        _announce(name, ", ".join(f"{used!r} for {typed!r}" for typed, used in pairs))
    return "".join(written)


def _look_alike(character: str, before: str, known: set[str]) -> str:
    """The result is empty if there is none."""
    opens = before.isspace() or before in "([\"'\N{EM DASH}"
    choices = [_OPENING_QUOTES.get(character, "") if opens else ""]
    rows = [row for row in _LOOK_ALIKES if character in row]
    choices += [each for row in rows[-1:] for each in row]
    choices.append(unicodedata.normalize("NFKC", character))  # Such as three dots, or a ligature.
    return next((each for each in choices if each and known.issuperset(each)), "")


@functools.cache  # Training writes from one prompt many times.
def _announce(name: str, replacements: str) -> None:
    _log.warning("%s has characters that the model lacks, so it uses %s.", name, replacements)
