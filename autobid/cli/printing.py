"""Results on standard output, as aligned text or as JSON."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec


def print_json(document: object) -> None:
    """Valid JSON, in which NaN is null and a NumPy scalar is a plain number."""
    encoded = msgspec.json.encode(document, enc_hook=lambda scalar: scalar.item())
    print(msgspec.json.format(encoded).decode(), flush=True)


def print_result(document: object, text: str, as_json: bool) -> None:
    if as_json:
        print_json(document)
    else:
        print(text)


def printable(text: str) -> str:
    """An id must not move the terminal's cursor or start a line of its own."""
    return "".join(
        letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text
    )


def print_columns(rows: Iterable[Sequence[str]], align: str) -> None:
    """Print in columns; `align` has a `<` or a `>` for each."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map("{:{}{}}".format, row, align, widths)).rstrip())


def print_rows(rows: Sequence[Mapping[str, str]]) -> None:
    """Print texts under their labels: the first column to the left, the others to the right."""
    if rows:
        lines = [list(rows[0]), *([row[label] for label in rows[0]] for row in rows)]
        print_columns(lines, "<".ljust(len(rows[0]), ">"))
