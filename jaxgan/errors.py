"""The errors that a user can put right."""


class UserError(Exception):
    """Names the file or setting at fault, and the cure. Commands print it with no traceback."""
