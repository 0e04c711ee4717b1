"""One shard's autobidder. `Pacer`, replay, the simulator and the daemon all run this."""

from typing import Self

import numpy as np
import polars as pl

from autobid.core import explanation
from autobid.core.base.arrays import Bools, Ints, Keys
from autobid.core.base.instants import from_us
from autobid.core.base.reasons import Reason
from autobid.core.budgets import postings
from autobid.core.budgets.stops import Watch
from autobid.core.campaigns.holds import covered_by
from autobid.core.campaigns.rollout import Rollout
from autobid.core.campaigns.roster import Billing
from autobid.core.campaigns.switches import Switch
from autobid.core.decision import Decisions, decide
from autobid.core.events.batch import Events
from autobid.core.events.inbox import Refused
from autobid.core.market.plan import Plan
from autobid.core.observation import Clock, book_due, look
from autobid.core.policy import Policy
from autobid.core.state import State
from autobid.core.strategy import Strategy
from autobid.errors import InputError

_NO_ROWS = np.zeros(0, np.int64)
_BILLED_TYPES = pl.Series(
    ["click", "impression", "conversion"]
)  # in the order of `Billing`


class Engine:
    """Takes checked tables and gives arrays with one row per campaign, in order of first appearance.

    A tick's decisions depend on which events and edits came before it, never on how events were batched.
    """

    def __init__(
        self, policy: Policy | None = None, strategy: Strategy | None = None
    ) -> None:
        self.state = State(policy or Policy())
        self._strategy = strategy
        self._plan: Plan | None = None
        self._watch: Watch | None = None
        self._edited = True
        self._entries = postings.Entries()

    @classmethod
    def from_state(cls, state: State) -> Self:
        engine = cls()
        engine.state = state
        state.grow()  # fills any column that is newer than the checkpoint
        return engine

    @property
    def policy(self) -> Policy:
        return self.state.policy

    @policy.setter
    def policy(self, policy: Policy) -> None:
        prorate_changed = policy.prorate != self.state.policy.prorate
        self.state.policy = policy
        if prorate_changed:
            self._place(np.arange(len(self.keys)))

    @property
    def campaign_ids(self) -> pl.Series:
        return self.state.accounts.roster.labels["campaign_id"]

    @property
    def keys(self) -> Keys:
        return self.state.accounts.roster.terms.key

    @property
    def tick_us(self) -> int | None:
        """The time of the latest tick, if there was one."""
        return self.state.tick_us

    @property
    def bid_micros(self) -> Ints:
        """The latest decisions, stops between ticks included."""
        return self.state.bids.bid_micros

    @property
    def live(self) -> Bools:
        """Whose bids may be published. Leaving the rollout counts at once, joining it at a tick."""
        return self.state.bids.live & self.state.orders.holds.selected

    @property
    def has_curve(self) -> Bools:
        return self.state.curves.present

    @property
    def finished(self) -> Bools:
        """Deleted or past their end, as of their latest decision."""
        return np.isin(self.state.bids.reason, (Reason.DELETED, Reason.ENDED))

    def rows_of(self, campaign_ids: pl.Series) -> Ints:
        """Each campaign's row, or -1."""
        return self.state.accounts.roster.rows_of(campaign_ids)

    def rows_of_keys(self, keys: Keys) -> Ints:
        return self.state.accounts.roster.index.rows(keys)

    def covered_by(self, switch: Switch) -> Bools:
        return covered_by(switch, self.state.accounts.roster)

    def billed_types(self, campaign_ids: pl.Series) -> pl.Series:
        """The event type that each campaign pays for. One that is not known yet pays for clicks."""
        roster = self.state.accounts.roster
        rows = roster.rows_of(campaign_ids)
        billing = np.full(len(rows), Billing.CPC, np.uint32)
        billing[rows >= 0] = roster.terms.billing[rows[rows >= 0]]
        return _BILLED_TYPES.gather(billing)

    def refusals(self, campaigns: pl.DataFrame) -> pl.DataFrame:
        """The rows that `update` would refuse: `row` (from 0), `campaign_id` and `problem`."""
        return self.state.accounts.roster.refusals(campaigns)

    def update(
        self,
        campaigns: pl.DataFrame | None = None,
        curves: pl.DataFrame | None = None,
        traffic: pl.DataFrame | None = None,
        seasons: pl.DataFrame | None = None,
        budgets: pl.DataFrame | None = None,
        balances: pl.DataFrame | None = None,
    ) -> pl.DataFrame:
        """Replace by campaign or market. Returns the `campaign_id` and `problem` of what was refused."""
        state, accounts = self.state, self.state.accounts
        refused, edited = (
            pl.DataFrame(schema={"campaign_id": pl.String, "problem": pl.String}),
            _NO_ROWS,
        )
        if campaigns is not None:
            refused = self.refusals(campaigns).drop("row")
            edited = self._update_campaigns(
                campaigns.join(
                    refused, on="campaign_id", how="anti", maintain_order="left"
                )
            )
        if budgets is not None:
            rows = accounts.roster.index.rows(accounts.periods.set_explicit(budgets))
            edited = np.union1d(edited, rows[rows >= 0])
        self._place(edited)
        if curves is not None or (edited.size and state.unclaimed_curves is not None):
            self._update_curves(curves)
        if traffic is not None or seasons is not None:
            state.traffic.update(traffic, seasons)
            self._plan = None
        if balances is not None:
            refused = pl.concat([refused, accounts.set_balances(balances)])
            self._watch, self._edited = None, True
        return refused

    def _update_campaigns(self, campaigns: pl.DataFrame) -> Ints:
        state, roster = self.state, self.state.accounts.roster
        before, markets = len(roster), roster.labels["market"]
        edited = roster.update(campaigns)
        if len(roster) > before:
            state.grow()
            state.bids.lost_through_us[before:] = state.inbox.lost_through_us
        if edited.size:
            moved = np.flatnonzero(roster.labels["market"].head(before) != markets)
            state.orders.admit(
                np.append(moved, np.arange(before, len(roster))),
                roster,
                state.bids.last_micros,
            )
        return edited

    def _place(self, rows: Ints) -> None:
        state = self.state
        if rows.size and state.tick_us is not None:
            state.accounts.place(rows, state.tick_us, state.tick_us, state.policy)
            state.bids.disturbed_us[rows] = state.tick_us
            self._plan, self._watch, self._edited = None, None, True

    def _update_curves(self, fresh: pl.DataFrame | None) -> None:
        state, points = self.state, self.state.unclaimed_curves
        if fresh is not None:
            kept = (
                None
                if points is None
                else points.join(
                    fresh, on="campaign_id", how="anti", maintain_order="left"
                )
            )
            points = fresh if kept is None else pl.concat([kept, fresh])
        assert points is not None
        runs = points["campaign_id"].rle().struct.unnest()
        rows = np.repeat(
            state.accounts.roster.rows_of(runs["value"]), runs["len"].to_numpy()
        )
        state.unclaimed_curves = None
        if (unknown := rows < 0).any():
            state.unclaimed_curves, points, rows = (
                points.filter(unknown),
                points.filter(~unknown),
                rows[~unknown],
            )
        had_curve = state.curves.present
        changed = state.curves.replace(rows, points)
        state.bids.suspect_curve[changed] = state.controller.swap_curves(
            changed, state.curves, had_curve[changed]
        )

    def observe(self, events: Events) -> Refused:
        """Take events in any order, as often as they come. The batch is kept, so do not change it."""
        state = self.state
        return state.inbox.admit(
            events, state.tick_us, state.accounts.roster.index, state.policy
        )

    def pending(self, through_us: int | None = None) -> Ints:
        """Make the changes that must not wait for a tick, and return their rows.

        Events dated after `through_us` are left for later.
        """
        self._watch = self._watch or Watch(self.state)
        everyone, self._edited = self._edited, False
        return self._watch.urgent_rows(through_us, everyone)

    def tick(
        self,
        now_us: int,
        complete_through_us: int | None = None,
        blind: bool = False,
        stops_through_us: int | None = None,
    ) -> Decisions:
        """Decide every bid. `blind` says that the consumer lags, is cut off or has lost records."""
        state = self.state
        if state.tick_us is not None and now_us < state.tick_us:
            raise InputError(
                f"The tick at {from_us(now_us).isoformat()} is before the last one, at "
                f"{from_us(state.tick_us).isoformat()}. Tick in time order."
            )
        clock = Clock(
            now_us,
            now_us if state.tick_us is None else state.tick_us,
            complete_through_us,
            blind,
        )
        unknown = state.opening_missing()
        rolled = state.accounts.advance(state.tick_us, now_us, state.policy)
        state.accounts.ledger.forfeit_carry_over(rolled[unknown[rolled]])
        due = book_due(state, now_us, clock.last_us)
        view, stops = look(state, self._current_plan(rolled), due, rolled, clock)
        decisions = decide(state, view, stops, self._strategy)
        self._entries = postings.take_entries(
            state.accounts, due.charges, due.charge_rows, now_us
        )
        state.tick_us, self._watch, self._edited = now_us, None, False
        if stops_through_us is not None:
            stopped = self.pending(stops_through_us)
            decisions.changed[stopped] = True
            decisions.bid_micros[stopped] = state.bids.bid_micros[stopped]
        return decisions

    def _current_plan(self, rolled: Ints) -> Plan:
        accounts = self.state.accounts
        if self._plan is None or self._plan.zones is not accounts.roster.zone:
            self._plan = Plan(
                self.state.traffic, accounts.roster, accounts.periods.current
            )
        elif rolled.size:
            self._plan.move(rolled)
        return self._plan

    def switch(self, switch: Switch) -> Ints:
        """Apply an operator's switch, and return the rows that it covers."""
        state = self.state
        rows = state.orders.throw(switch, state.accounts.roster, state.bids.last_micros)
        if switch.action == "resume":
            state.bids.disturbed_us[rows] = state.tick_us or 0
            if switch.market is None and switch.campaign_id is None:
                state.breaker.release()
        self._edited = True
        return rows

    def set_rollout(self, rollout: Rollout) -> None:
        orders = self.state.orders
        orders.rollout, orders.holds.selected = (
            rollout,
            rollout.selects(self.state.accounts.roster),
        )

    def set_live_bids(self, bids: pl.DataFrame) -> None:
        """Learn the `bid_micros` that someone else has in force for campaigns in shadow."""
        rows = self.state.accounts.roster.rows_of(bids["campaign_id"])
        shadowed = rows >= 0
        shadowed[shadowed] = ~self.state.bids.live[rows[shadowed]]
        self.state.bids.others_micros[rows[shadowed]] = (
            bids["bid_micros"].fill_null(0).to_numpy()[shadowed]
        )

    def headroom_micros(self) -> Ints:
        """What each campaign may still spend, under its budget and today's cap, as of the last tick."""
        return self.state.accounts.headroom_micros()

    def exhaust(self, rows: Ints) -> None:
        """The ad server has stopped these campaigns, because their next charge would not fit."""
        self.state.accounts.exhaust(rows)

    def describe(self, rows: Ints | None = None) -> pl.DataFrame:
        """The latest decision of each campaign, with the terms behind it."""
        which = slice(None) if rows is None else rows
        return explanation.describe(
            self.state, which, self._watch.period_micros[which] if self._watch else 0
        )

    def curves(self, rows: Ints) -> pl.DataFrame:
        return explanation.curve_points(self.state, rows)

    def postings(self) -> pl.DataFrame:
        """What the last tick added to the books. Ask before the next edit or tick."""
        return postings.postings(self.state, self._entries)
