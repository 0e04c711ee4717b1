"""Letting a tick go first. Roles in a process share an interpreter, so requests would slow it."""

import asyncio
import time

# A tick that is stuck must not take the dashboard with it.
_LONGEST_SECONDS = 3.0
# Too short for a person to notice, and too long to cost the tick anything.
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
        while time.monotonic() < deadline:
            if deadline not in self._deadlines.values():
                return
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
