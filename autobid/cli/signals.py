"""Running a long command's work, so that Ctrl-C and SIGTERM let it tidy up."""

import asyncio
import gc
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

# A batch holds thousands of short-lived records. At the default of 700, collecting took a fifth of
# the index writer's time.
_GC_THRESHOLD = 50_000


def run_until_signalled(work: Coroutine[Any, Any, T]) -> T | None:
    """Return the result, or None if a signal cancelled the work."""

    async def run() -> T | None:
        working = asyncio.create_task(work)
        for number in (signal.SIGTERM, signal.SIGINT):
            # A second signal must not cut the tidying short.
            asyncio.get_running_loop().add_signal_handler(
                number, lambda: working.cancelling() or working.cancel()
            )
        await asyncio.wait([working])
        return None if working.cancelled() else working.result()

    gc.set_threshold(_GC_THRESHOLD)
    return asyncio.run(run())
