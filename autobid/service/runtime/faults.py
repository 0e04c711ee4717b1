"""Telling a fault that a record caused from one that any record would have met."""

from collections.abc import Iterator
from contextlib import contextmanager

from polars.exceptions import PanicException

from autobid.errors import InputError, Unavailable
from autobid.versioning import NewerFormat

_MOST_CHARACTERS = 300  # a library's message can hold a whole column


class RecordFault(InputError):
    """Working on a record failed in a way that no check foresaw."""

    def __init__(self, cause: BaseException) -> None:
        first_line = str(cause).partition("\n")[0][:_MOST_CHARACTERS]
        super().__init__(f"autobid failed on it ({type(cause).__name__}: {first_line})")
        self.out_of_memory = isinstance(cause, MemoryError)


@contextmanager
def blaming_the_record() -> Iterator[None]:
    """Raise `RecordFault`, except for a server, a disk, a newer format or a foreseen error."""
    try:
        yield
    except (Unavailable, OSError, NewerFormat, InputError):
        raise
    except (Exception, PanicException) as error:  # a panic is no `Exception`
        raise RecordFault(error) from error
