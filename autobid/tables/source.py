"""What a table is read from, and the rows as the source holds them."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

import polars as pl

from autobid.core.base.arrays import Bools, Ints
from autobid.errors import InputError
from autobid.tables.catalogue import MAX_ROWS


@dataclass(frozen=True)
class ReadOptions:
    """What settles a table that could be read in more than one way.

    `columns` maps our name to your header. A name may be limited to one table (`curves.bid`), and
    an empty header says that the table has no such column. `section` names the part of the settings
    that these came from, if any, so that a message can say where to change them.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None
    # No part of how a table is read.
    section: str | None = field(default=None, repr=False)
    from_flags: bool = field(default=False, repr=False)  # given on the command line
    max_rows: int = field(default=MAX_ROWS, repr=False)

    def __post_init__(self) -> None:
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(
                f"date_order is {self.date_order!r}, but must be 'dmy' or 'mdy'."
            )
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal is {self.decimal!r}, but must be '.' or ','.")

    def how_to_choose(
        self, name: Literal["date_order", "decimal"], one: str, other: str
    ) -> str:
        if self.section:
            return f'Set {self.section}.{name} to "{one}" or "{other}"'
        if not self.from_flags:
            return f"Pass ReadOptions({name}={one!r}) or ReadOptions({name}={other!r})"
        flag = f"--{name.replace('_', '-')}"
        return f"Pass {flag} {one} or {flag} {other}"

    def how_to_allow_more(self) -> str:
        if self.section:
            return f"raise {self.section}.max_rows"
        return "in Python raise max_rows of its ReadOptions"

    def how_to_map(self, name: str, header: str) -> str:
        if self.section:
            return f"set {self.section}.columns.{name} = {header!r}"
        if not self.from_flags:
            return f"pass ReadOptions(columns={ {name: header}!r})"
        return f"pass --column {name}={shlex.quote(header) if header else ''}"


@dataclass(frozen=True)
class Upload:
    """A file held in memory, such as a request's body. The name's extension gives its format."""

    name: str
    data: bytes


class PandasFrame(Protocol):
    """The part of a pandas frame that we use, so that pandas need not be installed."""

    def items(self) -> Any: ...

    def isna(self) -> Any: ...


# Each record is a dict, or the bytes of one JSON object.
Source: TypeAlias = (
    str | Path | Upload | pl.DataFrame | pl.LazyFrame | PandasFrame | Sequence[Any]
)


class Origin(Enum):
    """Where cells come from, which decides how far `1.200` can be trusted."""

    RECORDS = auto()  # JSON: a number is a number, and each row has its own keys
    WORKBOOK = auto()  # a number is a number, beside text written either way
    FRAME = auto()  # text has decimal points unless it shows otherwise
    COMMAS = auto()  # likewise
    OTHER_DELIMITER = auto()  # from spreadsheets whose decimal mark is the comma


@dataclass(frozen=True)
class Rows:
    """A batch of rows under their own headers."""

    frame: pl.DataFrame
    numbers: Ints  # each row's number as an editor shows it, from 1
    source: str
    origin: Origin
    # By position: why the row cannot be read.
    broken: Mapping[int, str] = field(default_factory=dict)
    from_pandas: bool = False  # an empty cell may have been NaN
    # By header: the rows that lack its cell. Only for a schema whose absent cells are kept.
    absent: Mapping[str, Bools] = field(default_factory=dict)
    lacks_last_line_end: bool = False  # so the last row may be cut off
