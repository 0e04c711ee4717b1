"""An edit changes the cells that it gives, and no others."""

from datetime import UTC, datetime

import polars as pl
import pytest

from autobid import Pacer, tables
from autobid.core.base.instants import to_us
from autobid.core.engine import Engine
from autobid.errors import InputError
from autobid.tables import Upload
from tests.core.helpers import JUNE, TICK, campaign

FULL = campaign(
    end="2026-07-01",
    period="flight",
    timezone="Europe/Vienna",
    currency="EUR",
    market="north",
    status="paused",
    min_bid=0.1,
    max_bid=0.5,
    initial_bid=0.4,
    target_cpc=0.3,
    daily_cap=10,
    schedule="9-17",
    billing="cpm",
)


def after(edit, before=FULL):
    engine = Engine()
    engine.update(campaigns=tables.read_campaigns([before]))
    return engine.patched(tables.read_campaign_edits(edit)).row(0, named=True)


def whole(row):
    return tables.read_campaigns([row]).row(0, named=True) | {"problem": None}


@pytest.mark.parametrize("before", [FULL, campaign()])
def test_an_id_alone_changes_nothing(before):
    assert after([{"campaign_id": "c"}], before) == whole(before)


@pytest.mark.parametrize(
    "edit",
    [
        [{"campaign_id": "c", "budget": 7, "daily_cap": None, "status": None}],
        [
            {"campaign_id": "c", "budget": 7, "daily_cap": ""},
            campaign("other", max_bid=2, status="active"),
        ],
        pl.DataFrame({"campaign_id": ["c"], "budget": [7], "daily_cap": [None]}),
        Upload("a.csv", b"Campaign ID,budget,status,Daily cap\nc,7,,\n"),
        Upload("a.csv", b"campaign_id,budget,daily_cap,max_bid\n\nc,7,\nd,1,2,3\n"),
    ],
    ids=["nulls", "objects that differ", "frame", "empty cells", "a short row"],
)
def test_an_absent_cell_is_kept_and_an_empty_one_is_cleared_unless_it_is_the_status(
    edit,
):
    assert after(edit) == whole(FULL | {"budget": 7, "daily_cap": None})


def test_a_date_is_read_in_the_zone_that_the_campaign_keeps():
    end_us = after([{"campaign_id": "c", "end": "2026-06-20"}])["end_us"]

    assert end_us == to_us(datetime(2026, 6, 19, 22, tzinfo=UTC))


def test_a_budget_edit_leaves_a_campaign_paused_and_within_its_maximum_bid():
    pacer = Pacer([campaign(status="paused", max_bid=0.5)])
    pacer.update([{"campaign_id": "c", "budget": 9000, "start": "2026-06-01"}])
    assert pacer.tick(JUNE).select("bid", "reason").row(0) == (0, "paused")

    pacer.update([{"campaign_id": "c", "status": "active"}])

    assert pacer.tick(JUNE + TICK)["bid"].to_list() == [0.5]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"campaign_id": "typo", "status": "paused"}, "no campaign has this id"),
        ({"budget": None}, "budget is empty"),
        ({"min_bid": 0.6}, "above its max_bid"),
        ({"end": None}, "flight with no end"),
        ({"start": "2026-08-01"}, "not be after its start"),
        ({"currency": None}, "its spend so far is in EUR"),
    ],
)
def test_an_edit_that_does_not_fit_what_is_kept_changes_nothing(edit, cause):
    pacer = Pacer([FULL, campaign("other")])

    with pytest.raises(InputError, match=f"row 2.*{cause}"):
        pacer.update(
            [{"campaign_id": "other", "status": "paused"}, {"campaign_id": "c"} | edit]
        )

    assert (pacer.tick(JUNE)["bid"] > 0).to_list() == [False, True]
