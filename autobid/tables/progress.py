"""A progress bar on standard error, for reads that take long enough to need one."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from autobid.tables.reader import Progress

_QUIET_SECONDS = 1.0
_LOG_EVERY_SECONDS = 10.0


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """Give a function that takes the share done. Off a terminal, it prints a line now and then."""
    due = time.monotonic() + _QUIET_SECONDS
    draw: Progress | None = None

    def report(share: float) -> None:
        nonlocal due, draw
        if time.monotonic() < due:
            return
        if sys.stderr.isatty():
            draw = draw or stack.enter_context(_terminal_bar(label))
            draw(share)
        else:
            print(f"{label}: {share:.0%}", file=sys.stderr, flush=True)
            due = time.monotonic() + _LOG_EVERY_SECONDS

    with ExitStack() as stack:
        yield report


@contextmanager
def _terminal_bar(label: str) -> Iterator[Progress]:
    from rich import console, markup, progress

    with progress.Progress(
        console=console.Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(markup.escape(label), total=1.0)
        yield lambda share: bar.update(task, completed=share)
