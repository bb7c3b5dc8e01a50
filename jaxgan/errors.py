"""The errors that end a job with a message and no traceback."""


class UserError(Exception):
    """Names the file or setting at fault, and the cure. Commands print it with no traceback."""


class Diverged(UserError):
    """Training has gone wrong. The checkpoints saved before then are untouched."""


class Unavailable(UserError):
    """A transient fault, such as a storage outage. The same call succeeds once it is over."""


class Stopped(Exception):
    """A signal ended the job early, after it had saved. The same call resumes it."""

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows in place of the traceback."""
        return [str(self)]
