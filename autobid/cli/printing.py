"""Results as aligned text on standard output."""

from collections.abc import Mapping, Sequence


def print_rows(rows: Sequence[Mapping[str, str]]) -> None:
    """Print a table of texts under their labels, the first column to the left and the others to the right."""
    if not rows:
        return
    lines = [list(rows[0]), *([row[label] for label in rows[0]] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *others in lines:
        print("  ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]).rstrip())
