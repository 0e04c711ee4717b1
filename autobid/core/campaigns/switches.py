"""Operators' switches, and the one rule for which of them a campaign obeys. Light to import.

The engine, the index writer, `status` and `explain` all ask here, so they cannot disagree.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from autobid.core.base.stored import stored

Action = Literal["freeze", "stop", "revert", "resume"]


class AnySwitch(Protocol):
    """For one campaign, else for one market, else for all."""

    @property
    def action(self) -> Action: ...

    @property
    def market(self) -> str | None: ...

    @property
    def campaign_id(self) -> str | None: ...

    @property
    def bids(self) -> Mapping[str, int]:
        """For a revert: micros by campaign. To one that is not listed, it is a freeze."""
        ...


S = TypeVar("S", bound=AnySwitch)


@dataclass(frozen=True)
class Switch:
    action: Action = stored("action")
    market: str | None = stored("market", None)
    campaign_id: str | None = stored("campaign_id", None)
    bids: dict[str, int] = stored("bids", factory=dict)


def covers(switch: AnySwitch, campaign_id: Any, market: Any) -> Any:
    """Takes one campaign, or columns of them."""
    if switch.campaign_id is not None:
        return campaign_id == switch.campaign_id
    return switch.market is None or market == switch.market


def reverted_bids(switch: AnySwitch) -> Mapping[str, int]:
    """Only a revert sets bids, whatever another message carries."""
    return switch.bids if switch.action == "revert" else {}


def takes_over(action: Action, is_free: Any, is_listed: Any) -> Any:
    """Whether a campaign that a new switch covers obeys it from now on. Takes arrays too.

    A freeze keeps what an earlier switch set, so a stopped campaign stays stopped.
    """
    return (action in ("stop", "resume")) | is_free | is_listed


def obeyed(switches: Iterable[S], campaign_id: str, market: str) -> S | None:
    """The switch that holds a campaign after all of these, oldest first, if one does."""
    holding = None
    for switch in switches:
        if not covers(switch, campaign_id, market):
            continue
        is_listed = campaign_id in reverted_bids(switch)
        if takes_over(switch.action, holding is None, is_listed):
            holding = None if switch.action == "resume" else switch
    return holding


def held_bid_micros(switch: AnySwitch, campaign_id: str) -> int | None:
    """The bid at which a switch holds a campaign, or None for the one that it had."""
    return 0 if switch.action == "stop" else reverted_bids(switch).get(campaign_id)


def standing_after(standing: Iterable[S], new: S) -> list[S]:
    """The switches that still matter: without the others, every campaign is held the same."""
    kept = [old for old in standing if not _supersedes(new, old)]
    holding = [old for old in kept if old.action != "resume"]
    if new.action != "resume" or any(_may_overlap(old, new) for old in holding):
        return [*kept, new]
    return kept if holding else []


def _supersedes(new: AnySwitch, old: AnySwitch) -> bool:
    is_for_all = new.market is None and new.campaign_id is None
    same_scope = (new.market, new.campaign_id) == (old.market, old.campaign_id)
    if not (is_for_all or same_scope):
        return False
    if new.action in ("stop", "resume"):
        return True
    sets_no_other_bid = reverted_bids(old).keys() <= reverted_bids(new).keys()
    return old.action in ("freeze", "revert") and sets_no_other_bid


def _may_overlap(one: AnySwitch, other: AnySwitch) -> bool:
    if one.campaign_id is not None and other.campaign_id is not None:
        return one.campaign_id == other.campaign_id
    if one.campaign_id is not None or other.campaign_id is not None:
        return True
    return None in (one.market, other.market) or one.market == other.market
