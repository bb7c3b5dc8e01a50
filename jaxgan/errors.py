"""The errors that a user can put right."""


class UserError(Exception):
    """Names the file or setting at fault, and the cure. Commands print it with no traceback."""


class Diverged(UserError):
    """Training has gone wrong. The checkpoints saved before then are untouched."""


class Stopped(Exception):
    """A signal ended the job early, after it had saved. The same call resumes it."""
