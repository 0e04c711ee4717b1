"""The errors that users can fix."""


class InputError(ValueError):
    """Bad input. The message says where, what was found and what to do. Commands exit 2."""


class Unavailable(Exception):
    """A server or disk failed. The operation may have happened or not, and may be tried again."""


class RefusedValue(Unavailable):
    """A database will not hold a value, however often it is asked."""
