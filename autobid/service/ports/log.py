"""The port to the partitioned log."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

# Under the limit of a Kafka broker with default settings, with room for the key and the framing.
MAX_MESSAGE_BYTES = 1_000_000


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: int = 1
    retention_days: float | None = None  # None keeps records for ever


@dataclass(frozen=True)
class Bounds:
    first: int  # the oldest offset still kept
    end: int  # the offset that the next record will get


@dataclass(frozen=True)
class Batch:
    """Records of one partition, in order. A record with no value reads as b""."""

    partition: int
    # Rising, but not always by one: transactions and compaction leave holes.
    offsets: Sequence[int]
    values: Sequence[bytes]
    next_offset: int  # where reading goes on
    # The wanted offset was out of range, so reading went on from the oldest record.
    lost: bool = False


class Reader(Protocol):
    async def poll(self, wait_seconds: float) -> list[Batch]:
        """A bounded number of the next records as soon as there are any, or [] after the wait.

        A batch is empty only if the position moved without a record, as it does past a
        transaction's marker.
        """
        ...


class Consumer(Reader, Protocol):
    """A member of a group, which shares a topic's partitions. It stays one while it polls."""

    def assignment(self) -> frozenset[int]:
        """This member's partitions at its last poll. Another may have taken them since."""
        ...

    async def commit(self, next_offsets: Mapping[int, int]) -> None:
        """Record where the group goes on, in the partitions that this member still holds."""
        ...


class Claim(Protocol):
    """Membership of a group that only shares out partitions, and reads nothing."""

    async def held(self, wait_seconds: float) -> frozenset[int]:
        """Stay in the group. Return this member's partitions on a change, or after the wait."""
        ...


class Log(Protocol):
    """Durable, partitioned, append-only topics. Using an absent topic is an `InputError`."""

    async def ensure(self, topic: Topic) -> int:
        """Create the topic unless it exists, and return how many partitions it really has."""
        ...

    async def partitions(self, topic: str) -> int:
        """The number of partitions, or 0 if there is no such topic. Creates nothing."""
        ...

    async def delete(self, topic: str) -> None:
        """Remove the topic and its records, if it exists."""
        ...

    async def append(
        self,
        topic: str,
        partition: int,
        values: Sequence[bytes],
        keys: Sequence[bytes] | None = None,
    ) -> int:
        """Store one or more values in order. Return the last's offset once all are durable.

        Each is at most MAX_MESSAGE_BYTES; there may be any number. Other writers' records may come
        between.
        """
        ...

    async def bounds(self, topic: str) -> dict[int, Bounds]:
        """The offsets that each partition holds now."""
        ...

    async def committed(self, topic: str, group: str) -> dict[int, int]:
        """Where the group goes on, for each partition in which it has committed."""
        ...

    def read(
        self, topic: str, offsets: Mapping[int, int]
    ) -> AbstractAsyncContextManager[Reader]:
        """Read the given partitions from the given offsets, in no group."""
        ...

    def consume(self, topic: str, group: str) -> AbstractAsyncContextManager[Consumer]:
        """Join a group. A partition starts at its committed offset, else at its oldest record."""
        ...

    def claim(self, topic: str, group: str) -> AbstractAsyncContextManager[Claim]:
        """Join a group only to be given partitions. Leaving hands them to the other members."""
        ...
