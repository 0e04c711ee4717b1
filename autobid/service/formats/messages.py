"""The public JSON messages: bids, switches, edits and dead letters. Light to import."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

from autobid.tables.catalogue import TableName

_Micros = Annotated[int, msgspec.Meta(ge=0, le=10**18)]
_OFFSET_BITS = 40


def make_version(generation: int, offset: int) -> int:
    """The version of whatever a journal record causes. It stays below 2**53, so JSON and Lua keep it."""
    return generation << _OFFSET_BITS | offset


def split_version(version: int) -> tuple[int, int]:
    """The generation and the offset."""
    return divmod(version, 1 << _OFFSET_BITS)


class Bid(msgspec.Struct, frozen=True, gc=False):
    """On the bid topic, keyed by campaign. Keep the highest version, and take an equal one as a repair."""

    campaign_id: str
    bid_micros: int  # 0: must not serve
    currency: str
    version: int
    time: datetime
    reason: str
    market: str = ""
    # The switch at offset n outranks a bid above zero unless switches_seen > n.
    switches_seen: int = 0
    live: bool = True  # false once, when a campaign goes back to shadow: its bid is no longer ours to set


class SwitchMessage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """On the switch topic. With neither market nor campaign it is for every campaign.

    A revert of many campaigns is several messages with the same scope, each with some of the bids.
    """

    action: Literal["freeze", "stop", "revert", "resume"]
    time: datetime
    market: str | None = None
    campaign_id: str | None = None
    bids: dict[str, _Micros] = {}  # for a revert, by campaign
    to: datetime | None = None  # for a revert: the time that the bids are from
    by: str = ""
    note: str = ""


class Edit(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """On the edit topic: rows of a public table. They replace all earlier rows of their campaigns.

    `live_bids` has campaign_id and bid_micros: the bids that another system has in force.
    """

    table: TableName
    rows: list[dict[str, Any]]


class DeadLetter(msgspec.Struct, frozen=True):
    """On the dead-letter topic: input that could not be used, and why."""

    kind: Literal["event", "refused_event", "edit", "switch", "bid"]
    problem: str
    time: datetime
    origin: str  # topic/partition@offset, or a file
    payload: bytes  # base64 in JSON. For "event" and "edit", a message that can be sent again.
    truncated: bool = False
    preview: str = ""  # how the payload starts, for people to read
