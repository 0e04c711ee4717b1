"""The errors that users can fix."""


class InputError(ValueError):
    """Bad input. The message says where, what was found and what to do; commands exit 2 with it."""


class Unavailable(Exception):
    """A server or disk failed. The operation may or may not have happened, and may be tried again."""
