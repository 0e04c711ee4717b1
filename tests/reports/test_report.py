import re

import numpy as np
import polars as pl

from autobid.replay.results import Run, Timeline
from autobid.reports.pacing import render_report


def fleet_run(name, ids, currencies="USD", ticks=20):
    random = np.random.default_rng(1)
    budget = random.uniform(100, 900, len(ids))
    campaigns = pl.DataFrame(
        {"campaign_id": ids, "currency": currencies, "budget_micros": budget * 1e6}
    )
    timeline = Timeline(campaigns)
    for tick in range(ticks):
        done = budget * 1e6 * tick / (ticks - 1)
        timeline.add(
            tick * 900_000_000,
            spend_micros=done,
            planned_micros=done,
            clicks=done / 5e6,
            bid_micros=done,
        )
    amounts = {
        "budget": budget,
        "spend": budget * random.random(len(ids)),
        "clicks": 0.0,
        "expected_clicks": 9.0,
    }
    return Run(name, campaigns.with_columns(**amounts), timeline)


def test_it_stays_small_and_self_contained_with_100_000_campaigns():
    ids = [f"campaign-{number}" for number in range(100_000)]

    html = render_report("Title", [fleet_run("ours", ids), fleet_run("theirs", ids)])

    assert len(html) < 100_000
    assert html.count("<svg") == 12
    assert not re.search(r"<script|src=|href=\"(?!data:)|url\(", html)


def test_ids_and_names_stay_text():
    html = render_report("<i>", [fleet_run("<u>", ["<b>", "a&b"])], notes=["<s>"])

    assert "Spend of &lt;b&gt;" in html
    assert not re.search("<[ius]>|of <b>|<td><b>", html)


def test_currencies_are_never_added_up():
    run = fleet_run("ours", ["a", "b", "c"], ["JPY", "EUR", "EUR"])

    assert run.totals()["currency", "campaigns"].rows() == [("EUR", 2), ("JPY", 1)]
    assert np.isclose(run.timeline.fleet.planned[-1], run.summary["budget"][1:].sum())
    assert "Campaigns in EUR only" in render_report("Title", [run])
