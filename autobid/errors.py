"""The errors that users can fix."""


class InputError(ValueError):
    """Bad input. The message says where, what was found and what to do; commands exit 2 with it."""
