"""Text from files and their names, made safe to show on a terminal."""

import re

# Control codes but for tab and newline, overrides of the writing direction, and undecodable bytes.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def text(lines: str) -> str:
    """Writes control characters as Python does, but keeps tabs and line breaks."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], lines)


def name(line: str) -> str:
    """Like `text`, for what must stay on one line."""
    return text(line).replace("\n", r"\n").replace("\t", r"\t")
