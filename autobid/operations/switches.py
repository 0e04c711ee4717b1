"""Throwing a switch, and reading the log of them. Neither needs a controller. Light to import."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import msgspec

from autobid.errors import InputError, Unavailable
from autobid.operations import wording
from autobid.service.formats.messages import SwitchMessage
from autobid.service.ports.history import History
from autobid.service.ports.log import Log
from autobid.service.runtime.topics import Topics, read_to_end, send_switch

_LONGEST_TEXT = 1000


@dataclass(frozen=True)
class SwitchEntry:
    """One line of the switch log. With neither market nor campaign it is for every campaign."""

    action: str
    time: datetime
    market: str | None
    campaign_id: str | None
    to: datetime | None
    bids: int  # how many a revert set
    by: str
    note: str

    @classmethod
    def of(cls, switch: SwitchMessage) -> "SwitchEntry":
        fields = msgspec.structs.asdict(switch)
        fields["bids"] = len(switch.bids)
        return cls(**fields)

    @property
    def scope(self) -> str:
        if self.campaign_id is not None:
            return f"campaign {self.campaign_id}"
        return "all campaigns" if self.market is None else f"market {self.market}"

    @property
    def in_words(self) -> str:
        target = (
            f" to {wording.when(self.to)} ({wording.count(self.bids, 'bid')})"
            if self.to
            else ""
        )
        author, note = self.by and f" by {self.by}", self.note and f": {self.note}"
        return f"{self.action} {self.scope}{target}, at {wording.when(self.time)}{author}{note}"


@dataclass(frozen=True)
class Thrown:
    switch: SwitchEntry
    warning: str | None  # why it may do nothing


async def throw(
    log: Log, topics: Topics, history: History, switches: Sequence[SwitchMessage]
) -> list[Thrown]:
    """Make switches durable, or none if one is refused. Only a revert waits for the history."""
    for switch in switches:
        _check(switch)
    filled = [
        await asyncio.to_thread(_with_bids, it, it.to, history) if it.to else it
        for it in switches
    ]
    try:
        if not await log.partitions(topics.switches.name):
            raise InputError(
                f"Nothing was switched: no daemon has made the topic {topics.switches.name} here. "
                "Use the daemon's own configuration, folder and topics.prefix."
            )
        for switch in filled:
            await send_switch(log, topics, switch)
    except Unavailable as error:
        raise Unavailable(
            f"The switch may not be in force: try again, or act in the ad server. {error}"
        ) from error
    return [
        Thrown(SwitchEntry.of(it), await asyncio.to_thread(_doubt, it, history))
        for it in filled
    ]


def _check(switch: SwitchMessage) -> None:
    if switch.market is not None and switch.campaign_id is not None:
        raise InputError(
            "A switch is for a market or for a campaign. Give one of them, or neither for all."
        )
    if switch.campaign_id == "":
        raise InputError(
            "The campaign is empty. Name one, or leave it out to mean all campaigns."
        )
    for name in ("market", "campaign_id", "by", "note"):
        text = getattr(switch, name) or ""
        if len(text) > _LONGEST_TEXT or text != text.encode(errors="replace").decode():
            raise InputError(
                f"A switch's {name} must be Unicode text of up to {_LONGEST_TEXT} characters."
            )
    if (switch.action == "revert") != (switch.to is not None):
        raise InputError(
            "A revert needs the time to go back `to`, and no other switch takes one."
        )
    if switch.to is not None and switch.to > switch.time:
        raise InputError(
            f"{switch.to.isoformat()} is in the future. A time with no offset is in UTC."
        )


def _with_bids(
    switch: SwitchMessage, time: datetime, history: History
) -> SwitchMessage:
    bids = history.bids_at(time, switch.market, switch.campaign_id)
    if not bids:
        raise InputError(
            f"The history has no bid for {SwitchEntry.of(switch).scope} at {wording.when(time)}, "
            "so nothing was reverted. Choose a later time, or use freeze or stop."
        )
    return msgspec.structs.replace(switch, bids=bids)


def _doubt(switch: SwitchMessage, history: History) -> str | None:
    """Why a switch that was sent may do nothing. It is never a refusal: the history may be behind."""
    try:
        if switch.campaign_id is not None:
            known = history.campaign(switch.campaign_id) is not None
        else:
            known = switch.market is None or history.has_market(switch.market)
        writing = any(
            "index-writer" in process.roles
            for process in history.vitals()
            if process.is_fresh
        )
    except Unavailable as error:
        return f"Whether it takes effect could not be checked. {error}"
    if not writing:
        return (
            "No index writer is running, so the ads keep their bids until one starts."
        )
    return (
        None
        if known
        else f"The history knows no {SwitchEntry.of(switch).scope}. Check the spelling."
    )


class SwitchLog:
    """Follows the switch topic, reading each message once."""

    def __init__(self, log: Log, topics: Topics) -> None:
        self._log = log
        self._topic = topics.switches.name
        self._entries: list[SwitchEntry] = []
        self._position = 0
        self._reading = asyncio.Lock()

    async def read(self) -> list[SwitchEntry]:
        """Every switch so far, oldest first."""
        async with self._reading:
            if self._position or await self._log.partitions(self._topic):
                async for batch in read_to_end(
                    self._log, self._topic, start=self._position
                ):
                    for value in batch.values:
                        self._add(value)
                    self._position = batch.next_offset
        return list(self._entries)

    def _add(self, value: bytes) -> None:
        try:
            entry = SwitchEntry.of(msgspec.json.decode(value, type=SwitchMessage))
        except (msgspec.DecodeError, UnicodeDecodeError):
            return  # it has no effect, and intake sets it aside
        if (
            entry.bids
            and self._entries
            and replace(self._entries[-1], bids=entry.bids) == entry
        ):
            entry = replace(entry, bids=entry.bids + self._entries.pop().bids)
        self._entries.append(entry)


def in_force(entries: list[SwitchEntry]) -> list[SwitchEntry]:
    """The switches that still matter, oldest first.

    A campaign obeys the last one that covers it, except that a freeze ends no stop or revert. A resume is
    listed only while it may exempt campaigns from an earlier switch.
    """
    standing: list[SwitchEntry] = []
    for entry in entries:
        standing = [*(old for old in standing if not _ends(entry, old)), entry]
        earlier = (old for old in standing if old.action != "resume")
        if entry.action == "resume" and not any(
            _may_overlap(old, entry) for old in earlier
        ):
            standing.pop()
    return standing if any(entry.action != "resume" for entry in standing) else []


def covering(
    entries: list[SwitchEntry], campaign_id: str, market: str
) -> SwitchEntry | None:
    """The switch that a campaign obeys after these entries, if any."""
    obeyed = None
    for entry in entries:
        covers = entry.campaign_id in (None, campaign_id) and entry.market in (
            None,
            market,
        )
        if covers and not (entry.action == "freeze" and obeyed):
            obeyed = None if entry.action == "resume" else entry
    return obeyed


def _ends(new: SwitchEntry, old: SwitchEntry) -> bool:
    everyone = new.market is None and new.campaign_id is None
    same_scope = (new.market, new.campaign_id) == (old.market, old.campaign_id)
    return (everyone or same_scope) and (
        new.action != "freeze" or old.action == "freeze"
    )


def _may_overlap(one: SwitchEntry, other: SwitchEntry) -> bool:
    both_campaigns = one.campaign_id is not None and other.campaign_id is not None
    return not (both_campaigns or (one.market is not None and other.market is not None))
