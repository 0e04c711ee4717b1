"""A real engine's postings in the history, through recoveries and edits that move a period."""

import polars as pl
import pytest

from autobid import tables
from autobid.core.base.instants import from_us, to_us
from autobid.core.engine import Engine
from autobid.core.events.batch import Events
from autobid.service.formats import engine_state as snapshot
from tests.core.helpers import campaign, event
from tests.service.history_writer.reports import DOLLAR, JULY, JUNE, day, report

CLICKS = [event(day(on, hour), 10) for on, hour in ((2, 6), (5, 6), (5, 18), (8, 6))]


class Books:
    def __init__(self, history, together):
        self.history, self.together, self.reports, self.version = (
            history,
            together,
            [],
            0,
        )
        self.start_empty()

    def start_empty(self):
        self.engine = Engine()
        self.edit()

    def edit(self, start="2026-06-01"):
        self.engine.update(
            campaigns=tables.read_campaigns([campaign(budget=100, start=start)])
        )

    def state(self, as_of, spent):
        balance = {"campaign_id": "c", "as_of": as_of.isoformat(), "spent": spent}
        self.engine.update(balances=tables.read_balances([balance]))

    def tick(self, now, *events):
        if events:
            self.engine.observe(
                Events.from_frame(tables.check_events(list(events)).good)
            )
        self.engine.tick(to_us(now))
        self.version += 1
        for sequence, row in enumerate(self.engine.postings().iter_slices(1)):
            self.reports.append(
                report("postings", self.version, now, row, sequence=sequence)
            )

    def rows(self):
        for run in [self.reports] if self.together else [[one] for one in self.reports]:
            start = self.history.position().next_offset
            self.history.record(run, start, start + len(run))
        self.reports = []
        return pl.concat(self.history.ledger(None, None, None))

    def days(self):
        return (
            self.rows()
            .select(pl.col("day").dt.day(), pl.col("delivered_micros") / DOLLAR)
            .rows()
        )

    def periods(self):
        """(delivered, billable) in dollars, by the period's start."""
        sums = (
            self.rows()
            .group_by("period_start_us")
            .agg(pl.sum("delivered_micros", "billable_micros"))
        )
        return {
            from_us(start): (cost / DOLLAR, bill / DOLLAR)
            for start, cost, bill in sums.rows()
        }


@pytest.fixture(params=[True, False], ids=["together", "row by row"])
def books(request, history):
    return Books(history, request.param)


@pytest.mark.parametrize("true_spend", [0, 40, 55])
def test_spend_imported_into_an_empty_shard_is_booked_once(books, true_spend):
    books.tick(day(9), *CLICKS)
    books.start_empty()
    books.state(day(10), true_spend)
    books.tick(day(10))
    books.tick(day(12), event(day(11), 7))

    assert books.periods() == {JUNE: (true_spend + 7, true_spend + 7)}


def test_an_import_just_before_the_period_ends_is_booked_once(books):
    books.tick(day(9), *CLICKS)
    books.start_empty()
    books.tick(day(30))
    books.state(day(30), 45)
    books.tick(day(31, 2), event(day(31, 1), 7))

    assert books.periods() == {JUNE: (45, 45), JULY: (7, 7)}


def test_events_that_an_older_shard_reads_again_leave_each_day_as_it_was(books):
    books.tick(day(3), CLICKS[0])
    older = snapshot.save(books.engine)
    books.tick(day(9), *CLICKS)
    books.engine = snapshot.load(older.head, older.parts)
    books.tick(day(10), *CLICKS[:2])
    books.tick(day(12), *CLICKS, event(day(11), 7))

    assert books.days() == [(2, 10), (5, 20), (8, 10), (11, 7)]


def test_a_shard_that_lacks_spend_erases_none_and_still_books_new_charges(books):
    books.tick(day(9), *CLICKS)
    books.start_empty()
    books.tick(day(12), event(day(11), 7))

    assert books.days() == [(2, 10), (5, 20), (8, 10), (11, 7)]


@pytest.mark.parametrize(
    ("start", "before"), [(day(4), 10), (day(5), 10), (day(5, 12), 20)]
)
@pytest.mark.parametrize("by", ["start", "budgets"])
def test_a_period_that_starts_later_takes_its_charges_along(books, by, start, before):
    books.tick(day(9), *CLICKS)
    if by == "start":
        books.edit(start.isoformat())
    else:
        row = {
            "campaign_id": "c",
            "from": start.isoformat(),
            "to": JULY.isoformat(),
            "budget": 50,
        }
        books.engine.update(budgets=tables.read_budgets([row]))
    books.tick(day(10), event(day(9, 1), 80))

    spent, budget = (
        books.engine.describe()
        .select(pl.col("spent_micros", "budget_micros") / DOLLAR)
        .row(0)
    )
    assert spent == 120 - before > budget
    assert books.periods() == {
        JUNE: (before, before),
        start: (spent, pytest.approx(budget)),
    }


def test_a_period_that_starts_earlier_has_one_budget(books):
    books.edit("2026-06-04")
    books.tick(day(9), *CLICKS)
    books.edit("2026-06-01")
    books.tick(day(10), event(day(9, 1), 80))

    assert books.periods() == {JUNE: (120, 100)}


@pytest.mark.parametrize(
    ("as_of", "expected"),
    [(day(3), {JUNE: (25, 25), day(4): (30, 30)}), (day(9), {day(4): (55, 55)})],
)
def test_a_balance_is_not_booked_again_when_the_start_moves(books, as_of, expected):
    books.state(as_of, 25 if as_of == day(3) else 55)
    books.tick(day(9), *CLICKS)
    books.edit("2026-06-04")
    books.tick(day(10))

    assert books.periods() == expected
