"""Results as aligned text on standard output."""

from collections.abc import Mapping, Sequence

from autobid.cli.operating import print_columns


def print_rows(rows: Sequence[Mapping[str, str]]) -> None:
    """Print a table of texts under their labels, the first column to the left and the others to the right."""
    if rows:
        lines = [list(rows[0]), *([row[label] for label in rows[0]] for row in rows)]
        print_columns(lines, "<".ljust(len(rows[0]), ">"))
