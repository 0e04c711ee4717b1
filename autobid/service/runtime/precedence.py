"""Letting a tick go first. Roles in one process share an interpreter, so busy requests would slow it."""

import asyncio
import time

_LONGEST_SECONDS = 3.0  # a tick that is stuck must not take the dashboard with it
_LOOK_AGAIN_SECONDS = 0.02


class Precedence:
    def __init__(self) -> None:
        self._deadlines: dict[int, float] = {}

    def tick_due(self, shard: int) -> None:
        self._deadlines[shard] = time.monotonic() + _LONGEST_SECONDS

    def tick_published(self, shard: int) -> None:
        self._deadlines.pop(shard, None)

    async def give_way(self) -> None:
        """Wait for the ticks now in hand, and not for later ones."""
        deadline = max(self._deadlines.values(), default=0.0)
        while deadline in self._deadlines.values() and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
