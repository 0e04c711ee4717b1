"""What every role is given."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from autobid.service.ports.checkpoints import CheckpointStore
from autobid.service.ports.clock import Clock
from autobid.service.ports.log import Log
from autobid.service.runtime.layout_cache import LayoutCache
from autobid.service.runtime.precedence import Precedence
from autobid.service.runtime.topics import Topics
from autobid.service.settings.schema import Settings


@dataclass(frozen=True)
class Context:
    settings: Settings
    topics: Topics
    log: Log
    clock: Clock
    checkpoints: CheckpointStore
    archive: CheckpointStore | None = None
    """Gets a daily copy, for when `checkpoints` loses its data."""
    precedence: Precedence = field(default_factory=Precedence)
    layout_cache: LayoutCache = field(default_factory=LayoutCache)


# A role runs until it is cancelled, and tidies up in `finally`. One that raises `Unavailable` is
# started again after a pause, so it must be able to go on from what it has committed. Other errors
# end the daemon.
Role = Callable[[Context], Awaitable[None]]
