"""Why a campaign's bid is what it is, now or at a past time. Light to import."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from autobid.core.campaigns.switches import obeyed
from autobid.errors import InputError, Unavailable
from autobid.operations import wording
from autobid.operations.switches import SwitchEntry
from autobid.service.ports.ad_index import Ad
from autobid.service.ports.history import Decision, History
from autobid.service.runtime.switch_log import ThrownSwitches

FindAds = Callable[[Sequence[str]], Awaitable[list[Ad]]]

_INDEX_SECONDS = 5


class UnknownCampaign(InputError):
    def __init__(self, campaign_id: str, at: datetime | None = None) -> None:
        cause = f"no bid at or before {wording.when(at)}" if at else "no bid"
        super().__init__(
            f"The history has {cause} for campaign {campaign_id!r}. "
            "Ids are exact text, and a new campaign appears after its first tick."
        )


@dataclass(frozen=True)
class IndexedAd:
    id: str
    bid_micros: int | None
    version: int | None


@dataclass(frozen=True)
class Explanation:
    decision: (
        Decision  # for a past time, the one that set the bid; else the newest report
    )
    changed_at: datetime | None
    spent_now_micros: int  # in the decision's period, as of the last tick
    switch: SwitchEntry | None
    switch_known: bool  # False if the switch topic cannot be read
    ads: list[IndexedAd] | None  # what the index holds now; None if it cannot be read


async def read_ads(find_ads: FindAds, campaign_id: str) -> list[IndexedAd] | None:
    """An index that is down must not hide the rest of the explanation."""
    try:
        async with asyncio.timeout(_INDEX_SECONDS):
            return [
                IndexedAd(ad.id, ad.bid_micros, ad.version)
                for ad in await find_ads([campaign_id])
            ]
    except (Unavailable, TimeoutError, InputError):
        return None


def explain(
    history: History,
    campaign_id: str,
    at: datetime | None,
    switches: ThrownSwitches | None,
    ads: list[IndexedAd] | None,
) -> Explanation:
    change = next(iter(history.decisions(campaign_id, at, 1)), None)
    decision = change if at else history.campaign(campaign_id)
    if decision is None:
        raise UnknownCampaign(campaign_id, at)
    thrown = switches.oldest_first if switches else []
    earlier = [switch for switch in thrown if at is None or switch.time <= at]
    holding = obeyed(earlier, campaign_id, decision.market)
    start = decision.period_start
    return Explanation(
        decision=decision,
        changed_at=change.time if change else None,
        spent_now_micros=history.spent_micros(campaign_id, start) if start else 0,
        switch=SwitchEntry.of(holding) if holding else None,
        switch_known=switches is not None,
        ads=ads,
    )


def in_words(explanation: Explanation) -> dict[str, str]:
    """Each step from spend to the index, under its label."""
    it = explanation.decision
    currency, terms = it.currency, {"P": it.p, "I": it.i, "D": it.d}
    no_switch = (
        "none"
        if explanation.switch_known
        else "unknown: the switch topic cannot be read"
    )
    theirs = (
        wording.bid(it.bid_in_force_micros, currency)
        if it.bid_in_force_micros
        else "zero or unknown"
    )
    return {
        "Bid": f"{wording.bid(it.bid_micros, currency)} since {wording.when(explanation.changed_at)}",
        "Reason": it.reason,
        "Rollout": "live"
        if it.live
        else f"in shadow, so not written; the live bid is {theirs}",
        "Switch": explanation.switch.in_words if explanation.switch else no_switch,
        "Period": f"{wording.when(it.period_start)} to {wording.when(it.period_end)}",
        "Budget": wording.money(it.budget_micros, currency),
        "Figures as of": wording.when(it.time),
        "Spent": wording.money(it.spent_micros, currency),
        "Planned": f"{wording.money(it.planned_micros, currency)} "
        f"(spend is off by {wording.share(it.off_plan, signed=True)} of the budget)",
        "Curve's bid": wording.bid(it.curve_bid_micros, currency),
        "Correction": ", ".join(
            f"{name} {term:+z.4f}" for name, term in terms.items() if term is not None
        ),
        "Wanted bid": wording.bid(it.wanted_bid_micros, currency),
        "Guards": it.guards or "none",
        "Spent at last tick": wording.money(explanation.spent_now_micros, currency),
        "In the index now": _ads_in_words(explanation.ads, currency),
    }


def _ads_in_words(ads: list[IndexedAd] | None, currency: str) -> str:
    if ads is None:
        return "unknown: the index cannot be read"
    bids = [
        wording.bid(ad.bid_micros, currency) if ad.bid_micros is not None else "no bid"
        for ad in ads
    ]
    counts = (
        f"{bid} on {wording.count(bids.count(bid), 'ad')}" for bid in sorted(set(bids))
    )
    return "; ".join(counts) or "no ad"
