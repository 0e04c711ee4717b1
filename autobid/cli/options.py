"""Options that many commands share. Give each a default of None, or False for `Json`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from autobid import tables
from autobid.errors import InputError

Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="OURS=YOURS",
        help="Read a column from another header. Can be repeated.",
    ),
]
DateOrder = Annotated[
    Literal["dmy", "mdy"] | None,
    typer.Option(
        "--date-order", help="Whether 03/04/2027 is 3 April (dmy) or March 4 (mdy)."
    ),
]
DecimalMark = Annotated[
    Literal[".", ","] | None,
    typer.Option(
        "--decimal", help="The decimal mark, where a file leaves it open (1,200)."
    ),
]
Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="The daemon's settings. Default: AUTOBID_CONFIG, or none."
    ),
]
Json = Annotated[
    bool, typer.Option("--json", help="Print the result as one JSON document.")
]


def read_options(
    columns: list[str] | None,
    date_order: Literal["dmy", "mdy"] | None,
    decimal: Literal[".", ","] | None,
) -> "tables.ReadOptions":
    headers = {}
    for pair in columns or []:
        ours, equals, yours = pair.partition("=")
        if not equals or not ours.strip():
            raise InputError(
                f"--column {pair!r} needs two names, as in --column budget='Monthly budget'."
            )
        headers[ours.strip()] = yours.strip()
    return tables.ReadOptions(
        columns=headers, date_order=date_order, decimal=decimal, from_flags=True
    )
