"""What each stretch of the past should have spent, kept until the feed has reported it."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Floats, Ints, Keys, Singles
from autobid.core.base.instants import QUARTER_HOUR_US
from autobid.core.base.keys import KeyIndex
from autobid.core.base.resharding import Share
from autobid.core.base.stored import stored
from autobid.core.feed.delay_shapes import LONGEST_DELAY_US
from autobid.core.feed.delivery import Delivery
from autobid.core.feed.timeline import QuarterHours

_ALL_REPORTED = 0.995  # the rest is not worth its memory
# Stretches merge as they age, into quarter hours times these, so that midnights stay edges.
_WIDTHS_US = QUARTER_HOUR_US * np.array([1, 2, 4, 8, 16, 32, 96, 192, 384])
# A stretch is this many times older than it is wide. Those that the watermark has yet to cut
# must be finer.
_AGE_OVER_WIDTH_BEHIND = 4
_AGE_OVER_WIDTH_AHEAD = 16


def _nothing() -> Singles:
    return np.zeros(0, np.float32)


@dataclass
class Cohort:
    """One stretch of time. Arrays are by member, and those that came later are left off."""

    start_us: int = stored("start_us")
    end_us: int = stored("end_us")
    predicted: Singles = stored("predicted")
    """Spend, on a scale that learning moves for all cohorts at once."""
    per_bid: Singles = stored("per_bid")
    """That over the bid, from which the mean bid of any mix follows."""
    shown: Singles = stored("shown", factory=_nothing)
    """Spend that impressions have shown."""
    charges_share: float = stored("charges_share", 0.0)
    """How much of it charges have reported."""
    impressions_share: float = stored("impressions_share", 0.0)

    def merged(self, later: "Cohort") -> "Cohort":
        own = float(self.predicted.sum())
        weight = own / max(own + float(later.predicted.sum()), np.finfo(float).tiny)

        def mean(one: float, other: float) -> float:
            return weight * one + (1 - weight) * other

        return Cohort(
            min(self.start_us, later.start_us),
            max(self.end_us, later.end_us),
            _sum(self.predicted, later.predicted),
            _sum(self.per_bid, later.per_bid),
            _sum(self.shown, later.shown),
            mean(self.charges_share, later.charges_share),
            mean(self.impressions_share, later.impressions_share),
        )

    def rearranged(self, places: Ints) -> "Cohort":
        """For other members, whose old places are given. A new one's is -1."""

        def pick(amounts: Singles) -> Singles:
            if not amounts.size:
                return amounts
            kept = (places >= 0) & (places < amounts.size)
            return amounts.take(places, mode="clip") * kept

        return Cohort(
            self.start_us,
            self.end_us,
            pick(self.predicted),
            pick(self.per_bid),
            pick(self.shown),
            self.charges_share,
            self.impressions_share,
        )


class Answered:
    """The parts of the cohorts that one kind of event has just reported, by member."""

    def __init__(self, size: int) -> None:
        self.predicted = np.zeros(size, np.float32)
        self.per_bid = np.zeros(size, np.float32)
        self.shown = np.zeros(size, np.float32)

    def add(self, cohort: Cohort, share: float) -> None:
        if share:
            _add(self.predicted, cohort.predicted, share)
            _add(self.per_bid, cohort.per_bid, share)
            _add(self.shown, cohort.shown, share)


def _no_members() -> Keys:
    return np.zeros(0, np.uint64)


@dataclass
class Pipeline:
    """For the campaigns of one billing, whose charges are all equally late."""

    members: Keys = stored("members", factory=_no_members)
    cohorts: list[Cohort] = stored("cohorts", factory=list)
    """Oldest first."""
    expected: QuarterHours = stored("expected", factory=QuarterHours)
    """What all members should have spent, had nothing been learned of them."""
    billed: QuarterHours = stored("billed", factory=QuarterHours)

    def set_members(self, keys: Keys) -> None:
        if not np.array_equal(keys[: len(self.members)], self.members):
            places = KeyIndex(self.members).rows(keys)
            self.cohorts = [cohort.rearranged(places) for cohort in self.cohorts]
        self.members = keys

    def answer(
        self, charges: Delivery, impressions: Delivery | None, shown: Singles
    ) -> tuple[Answered, Answered]:
        """Move on to this tick's deliveries. Returns what each of them has answered.

        A share can also fall, when events turn out to be later than was thought.
        """
        by_charges = Answered(len(self.members))
        by_impressions = Answered(len(self.members))
        charges_shares = self._shares(charges)
        impressions_shares = (
            self._shares(impressions) if impressions else charges_shares
        )
        reached_us = []
        for cohort, charged, seen in zip(
            self.cohorts, charges_shares, impressions_shares, strict=True
        ):
            by_charges.add(
                cohort, (charged - cohort.charges_share) * _kept(cohort, charges)
            )
            cohort.charges_share = charged
            if impressions:
                kept = _kept(cohort, impressions)
                by_impressions.add(cohort, (seen - cohort.impressions_share) * kept)
            gained = max(seen - cohort.impressions_share, 0)
            reached_us.append(gained * (cohort.end_us - cohort.start_us))
            cohort.impressions_share = seen
        by_charges.shown += self._place(shown, reached_us) * shown
        return by_charges, by_impressions

    def unreported(self, since_us: Ints) -> Singles:
        """What charges have yet to report from each member's time on.

        Once as predicted. Once for members with impressions: as shown, and as predicted where
        those are unreported too.
        """
        size = len(self.members)
        totals = np.zeros((3, size), np.float32)
        earliest_us, latest_us = int(since_us.min()), int(since_us.max())
        for cohort in self.cohorts:
            left = 1 - cohort.charges_share
            if left <= 0 or cohort.end_us <= earliest_us:
                continue
            weight: Singles | float = left
            if cohort.start_us < latest_us:
                inside = (cohort.end_us - since_us) / (cohort.end_us - cohort.start_us)
                weight = left * np.clip(inside, 0, 1).astype(np.float32)
            _add(totals[0], cohort.predicted, weight)
            _add(totals[1], cohort.shown, weight)
            if cohort.impressions_share < 1:
                _add(
                    totals[2], cohort.predicted, weight * (1 - cohort.impressions_share)
                )
        return totals

    def tidy(self, now_us: int, watermark_us: int) -> None:
        """Drop what is reported, and merge what has aged."""
        kept: list[Cohort] = []
        for cohort in self.cohorts:
            share = min(cohort.charges_share, cohort.impressions_share)
            if share > _ALL_REPORTED or cohort.end_us < now_us - LONGEST_DELAY_US:
                continue
            if kept and _belong_together(kept[-1], cohort, now_us, watermark_us):
                cohort = kept.pop().merged(cohort)
            kept.append(cohort)
        self.cohorts = kept

    def _shares(self, delivery: Delivery) -> list[float]:
        start_us = np.array([cohort.start_us for cohort in self.cohorts], np.float64)
        end_us = np.array([cohort.end_us for cohort in self.cohorts], np.float64)
        shares: Floats = delivery.reported_shares(start_us, end_us)
        return [float(share) for share in shares]

    def _place(self, shown: Singles, reached_us: list[float]) -> float:
        """Spread it over the time that impressions have just reached. Returns its charged share."""
        total_us = sum(reached_us)
        if not (total_us and shown.any()):
            return 1.0
        uncharged = 0.0
        for cohort, part_us in zip(self.cohorts, reached_us, strict=True):
            if not part_us or cohort.charges_share >= cohort.impressions_share:
                continue
            waiting = 1 - cohort.charges_share / cohort.impressions_share
            share = waiting * part_us / total_us
            # A cohort's amounts fall due as the rest of it is charged.
            stored_share = share / (1 - cohort.charges_share)
            cohort.shown = _sum(cohort.shown, np.float32(stored_share) * shown)
            uncharged += share
        return 1 - uncharged


def deal_pipelines(old: list[Pipeline], share: Share) -> Pipeline:
    members = np.concatenate([one.members[share.owns(one.members)] for one in old])
    cohorts = []
    for one in old:
        places = KeyIndex(one.members).rows(members)
        cohorts += [cohort.rearranged(places) for cohort in one.cohorts]
    cohorts.sort(key=lambda cohort: cohort.start_us)
    # Only the ratio of the two counts, and one shard's is as good as another's.
    return Pipeline(
        members, cohorts, deepcopy(old[0].expected), deepcopy(old[0].billed)
    )


def _kept(cohort: Cohort, delivery: Delivery) -> float:
    """The share of a cohort that lies outside a gap, and so can be learned from."""
    if delivery.gap_us is None:
        return 1.0
    start_us, end_us = delivery.gap_us
    overlap_us = min(cohort.end_us, end_us) - max(cohort.start_us, start_us)
    return 1 - max(overlap_us, 0) / (cohort.end_us - cohort.start_us)


def _belong_together(
    older: Cohort, newer: Cohort, now_us: int, watermark_us: int
) -> bool:
    if older.start_us < watermark_us < newer.end_us:
        return False
    if newer.end_us <= watermark_us:
        widest_us = (watermark_us - newer.end_us) // _AGE_OVER_WIDTH_BEHIND
    else:
        widest_us = (now_us - newer.end_us) // _AGE_OVER_WIDTH_AHEAD
    width_us = next((w for w in _WIDEST_FIRST if w <= widest_us), QUARTER_HOUR_US)
    return older.start_us // width_us == (newer.end_us - 1) // width_us


_WIDEST_FIRST: list[int] = _WIDTHS_US[::-1].tolist()


def _add(totals: Singles, amounts: Singles, weight: Singles | float) -> None:
    size = amounts.size
    if size:
        totals[:size] += amounts * (
            weight if isinstance(weight, float) else weight[:size]
        )


def _sum(one: Singles, other: Singles) -> Singles:
    shorter, longer = sorted((one, other), key=len)
    total = longer.copy()
    total[: shorter.size] += shorter
    return total
