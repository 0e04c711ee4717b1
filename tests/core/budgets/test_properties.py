"""The ledger and the periods against plain Python that knows nothing of arrays."""

import calendar
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simple_pid import PID

from autobid import Pacer, tables
from autobid.core.base.instants import from_us, to_us
from autobid.core.base.keys import KeyIndex, stable_hash
from autobid.core.engine import Engine
from autobid.core.events.batch import Events
from autobid.core.reshard import reshard
from autobid.service.formats import engine_state as snapshot
from autobid.service.formats.events import decode_events, encode_events
from tests.core.helpers import TICK, campaign, event

# Among them: clock changes at midnight, of half an hour, and offsets of 45 minutes.
ZONES = [
    "UTC",
    "America/New_York",
    "America/Santiago",
    "America/Havana",
    "Australia/Lord_Howe",
    "Asia/Kathmandu",
]
KINDS = ["calendar_month", "rolling_30d", "day"]
BEGIN = datetime(2026, 2, 20, tzinfo=UTC)


def edges(start, kind, zone):
    """Every period's start in UTC, for well over a year."""
    wall = start.astimezone(ZoneInfo(zone)).replace(fold=0)
    midnight = wall.replace(hour=0, minute=0, second=0, microsecond=0)
    if kind == "calendar_month":
        later = [
            midnight.replace(wall.year + m // 12, m % 12 + 1, 1)
            for m in range(wall.month, wall.month + 26)
        ]
    elif kind == "rolling_30d":
        later = [wall + timedelta(days=30 * n) for n in range(1, 27)]
    else:
        later = [midnight + timedelta(days=n) for n in range(1, 800)]
    return [start] + [edge.astimezone(UTC) for edge in later]


def period(start, kind, zone, now):
    starts = edges(start, kind, zone)
    return max(edge for edge in starts if edge <= now), min(
        edge for edge in starts if edge > now
    )


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.sampled_from(ZONES),
    st.sampled_from(KINDS),
    st.integers(0, 35_000),
    st.integers(0, 35_000),
    st.booleans(),
)
def test_periods_match_the_local_calendar(
    zone, kind, start_quarter, age_quarters, just_before
):
    start = BEGIN + start_quarter * TICK
    now = start + age_quarters * TICK
    now = (
        period(start, kind, zone, now)[1] - timedelta(microseconds=just_before)
        if age_quarters % 2
        else now
    )
    engine = Engine()
    engine.update(
        campaigns=tables.read_campaigns(
            [campaign("c", 310, start.isoformat(), period=kind, timezone=zone)]
        )
    )

    engine.tick(to_us(now))

    row = engine.describe().row(0, named=True)
    begins, ends = period(start, kind, zone, now)
    assert (from_us(row["period_start_us"]), from_us(row["period_end_us"])) == (
        begins,
        ends,
    )
    local = begins.astimezone(ZoneInfo(zone))
    days = calendar.monthrange(local.year, local.month)[1]
    share = (days - local.day + 1, days) if kind == "calendar_month" else (1, 1)
    assert row["budget_micros"] == 310 * 10**6 * share[0] // share[1]


def story(seed):
    """Campaigns, and each tick's arrivals: late, early, repeated and refunded charges."""
    random = np.random.default_rng(seed)
    campaigns = [
        campaign(
            f"c{n}",
            400,
            BEGIN.isoformat(),
            period=KINDS[n % 3],
            timezone=str(random.choice(ZONES)),
        )
        for n in range(9)
    ]
    now, sent, steps = BEGIN, [], []
    for _ in range(60):
        now += int(random.choice([1, 1, 4, 96, 500])) * TICK
        batch = []
        for _ in range(random.integers(15)):
            time = max(now + timedelta(minutes=int(random.integers(-3000, 100))), BEGIN)
            cost, name = (
                int(random.integers(1, 9 * 10**6)) / 10**6,
                f"c{random.integers(9)}",
            )
            charged_at = max(
                time - timedelta(hours=int(random.integers(700))), BEGIN
            ).isoformat()
            refund = (
                {"type": "refund", "charged_at": charged_at}
                if random.random() < 0.2
                else {}
            )
            if refund:
                batch.append(event(datetime.fromisoformat(charged_at), cost, name))
            batch.append(event(time, cost, name, **refund))
            batch.append(
                event(
                    now - TICK / 2,
                    None,
                    name,
                    "impression",
                    count=50,
                    pctr=0.02,
                    price=cost,
                )
            )
        sent += batch
        steps.append(
            (
                now,
                batch
                + [
                    sent[-1 - i]
                    for i in random.integers(len(sent), size=4) % 40
                    if i < len(sent)
                ]
                if sent
                else [],
            )
        )
    return campaigns, steps


def as_events(rows):
    return Events.from_frame(tables.check_events(rows).good) if rows else Events()


def signed_micros(row):
    return round(row["cost"] * 10**6) * (-1 if row["type"] == "refund" else 1)


@pytest.mark.parametrize("seed", range(6))
def test_spend_equals_an_independent_sum_through_restarts_and_reshards(seed):
    campaigns, steps = story(seed)
    engines, charges, posted = [Engine()], {}, Counter()
    engines[0].update(campaigns=tables.read_campaigns(campaigns[:6]))
    for number, (now, batch) in enumerate(steps):
        events = as_events(batch)
        for shard, engine in enumerate(engines):
            engine.observe(
                events.take(events.campaign % np.uint64(len(engines)) == shard)
            )
        charges |= {
            row["event_id"]: row
            for row in batch
            if row["cost"] and row["event_id"] not in charges
        }
        if number == 3:
            engines[0].update(campaigns=tables.read_campaigns(campaigns))
        if number % 20 == 19:
            engines = reshard(engines, number % 3 + 2)
        if number % 7 == 0:
            engines = [
                snapshot.load(s.head, s.parts) for s in map(snapshot.save, engines)
            ]
        spent = {}
        for engine in engines:
            spent |= zip(
                engine.campaign_ids,
                engine.tick(to_us(now)).spent_micros.tolist(),
                strict=True,
            )
            for row in engine.postings().iter_rows(named=True):
                key = row["campaign_id"], row["day"], from_us(row["period_start_us"])
                posted[key] += row["delivered_micros"] - row["refunded_micros"]

        expected, books = dict.fromkeys(spent, 0), Counter()
        for terms in campaigns[: len(spent)]:
            name, starts = (
                terms["campaign_id"],
                edges(BEGIN, terms["period"], terms["timezone"]),
            )
            for row in charges.values():
                if (
                    row["campaign_id"] == name
                    and datetime.fromisoformat(row["time"]) <= now
                ):
                    at = datetime.fromisoformat(row.get("charged_at", row["time"]))
                    begins = starts[np.searchsorted(starts, at, side="right") - 1]
                    books[
                        name, at.astimezone(ZoneInfo(terms["timezone"])).date(), begins
                    ] += signed_micros(row)
                    expected[name] += signed_micros(row) * (
                        starts[starts.index(begins) + 1] > now
                    )
        assert spent == expected, f"seed {seed}, tick {number}"
        assert posted == books, f"seed {seed}, tick {number}"


@pytest.mark.parametrize("seed", range(4))
def test_decisions_do_not_depend_on_batching_stops_or_restarts(seed):
    campaigns, steps = story(seed)
    whole, piecemeal, stored = Engine(), Engine(), {}
    for engine in (whole, piecemeal):
        engine.update(campaigns=tables.read_campaigns(campaigns))
    for now, batch in steps:
        events = as_events(batch)
        whole.observe(events)
        for rows in np.array_split(
            np.random.default_rng(seed).permutation(len(events)), 3
        ):
            piecemeal.observe(decode_events(encode_events(events.take(rows))))
            piecemeal.pending()
        saved = snapshot.save(piecemeal, stored)
        stored |= saved.parts
        piecemeal = snapshot.load(saved.head, stored)

        whole.tick(to_us(now))
        piecemeal.tick(to_us(now))

        assert whole.describe().equals(piecemeal.describe()), f"seed {seed}"


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(3))
def test_wild_amounts_give_finite_bids_within_their_limits(seed):
    random, size = np.random.default_rng(seed), 300

    def wild(low, high, shape=size):
        return 10.0 ** random.uniform(low, high, shape)

    ids = pl.Series("campaign_id", [f"c{n}" for n in range(size)])
    campaigns = ids.to_frame().with_columns(
        budget=wild(-4, 11),
        start=pl.lit(BEGIN),
        initial_bid=wild(-5, 8),
        period=random.choice(KINDS, size),
        billing=random.choice(["cpc", "cpm", "cpa"], size),
        target_cpc=pl.Series(wild(-5, 8)).scatter(np.arange(50, size), None),
    )
    curves = pl.DataFrame(
        {"campaign_id": ids.gather(np.repeat(np.arange(0, size, 2), 3))}
    ).with_columns(
        **{
            name: np.sort(wild(-5, 8, (size // 2, 3))).ravel()
            for name in ("bid", "spend", "clicks")
        }
    )
    pacer, now = Pacer(campaigns, curves), BEGIN
    last = pacer.tick(now)["bid"].to_numpy()
    for number in range(150):
        events = ids.to_frame().with_columns(
            event_id=pl.lit(str(number)),
            time=pl.lit(now),
            type=random.choice(["impression", "click", "conversion", "refund"], size),
            count=wild(0, 6).astype(int),
            cost=campaigns["budget"] * wild(-9, -1),
            pctr=wild(-9, 0),
            price=wild(-5, 8),
        )
        pacer.observe(events.filter(random.random(size) < 0.5))
        now += int(random.choice([0, 1, 1, 1, 200])) * TICK

        bids = pacer.tick(now, complete_through=now)["bid"].to_numpy()

        assert (bids >= 0).all() and (bids <= 1.250001 * last + 2e-6)[last > 0].all(), (
            f"seed {seed}"
        )
        last = bids
    assert pacer.explain()["i"].is_finite().all()


def test_a_checkpoint_stores_unchanged_parts_once():
    engine = Engine()
    engine.update(campaigns=tables.read_campaigns([campaign()]))
    keys = np.random.default_rng(0).integers(2**63, size=50_000).astype(np.uint64)
    engine.observe(
        Events.build(
            key=keys,
            campaign=engine.keys[0],
            time_us=to_us(BEGIN),
            type=1,
            cost_micros=1,
        )
    )
    engine.tick(to_us(BEGIN))
    first = snapshot.save(engine)
    engine.tick(to_us(BEGIN + TICK))

    second = snapshot.save(engine, first.parts)

    assert first.parts and not second.parts
    assert second.names == first.names


def test_the_hash_of_an_id_never_changes():
    assert stable_hash(pl.Series(["", "a"])).tolist() == [
        0x2D06800538D394C2,
        0xE6C632B61E964E1F,
    ]


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.integers(0, 2**64 - 1), unique=True),
    st.lists(st.integers(0, 2**64 - 1)),
)
def test_the_index_finds_exactly_the_keys_that_it_holds(held, others):
    rows = KeyIndex(np.array(held, np.uint64)).rows(np.array(held + others, np.uint64))

    assert rows.tolist() == [
        held.index(key) if key in held else -1 for key in held + others
    ]


def test_simple_pid_on_arrays_equals_one_instance_for_each_campaign():
    kp, ki, integral, error = np.random.default_rng(0).normal(size=(4, 100))
    together = PID(kp, ki, 0.0, sample_time=None, starting_output=integral.copy())
    apart = [
        PID(p, i, 0.0, sample_time=None, starting_output=s)
        for p, i, s in zip(kp, ki, integral, strict=True)
    ]

    outputs = together(error, dt=1.0)

    assert outputs.tolist() == [
        pid(e, dt=1.0) for pid, e in zip(apart, error, strict=True)
    ]
    assert together.components[1].tolist() == [pid.components[1] for pid in apart]
