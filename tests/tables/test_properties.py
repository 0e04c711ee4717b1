"""The parsers give back what was written, and meet anything else with InputError."""

import csv
import io
import json
import os
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from decimal import ROUND_HALF_EVEN, Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autobid import tables
from autobid.core.base.instants import to_us
from autobid.core.campaigns.schedule import parse_schedule
from autobid.errors import InputError
from autobid.tables import ReadOptions, Upload

pytestmark = pytest.mark.filterwarnings("ignore::autobid.tables.InputWarning")
fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "100")),
    deadline=None,
    database=None,
    print_blob=True,
)

CLICK = {
    "event_id": "e",
    "campaign_id": "a",
    "time": "2027-03-15T12:00:00Z",
    "type": "click",
    "cost": 1.234,
}
PIECES = [
    *"0123456789,.;:-/+ \t\n\"'$%€eETZ\0٣",
    "2027-03-15",
    "Mar",
    "pm",
    "000",
    "1e400",
    "nan",
    "Total",
    "Mon",
    "UTC",
]
noise = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters())
    | noise
    | st.datetimes()
    | st.binary(),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(noise, inner, max_size=2)
    ),
    max_leaves=3,
)


def balances(delimiter, as_of, spent, **options):
    buffer = io.StringIO()
    rows = [
        (f"c{n}", *cells) for n, cells in enumerate(zip(as_of, spent, strict=False))
    ]
    csv.writer(buffer, delimiter=delimiter).writerows(
        [("campaign_id", "as_of", "spent"), *rows]
    )
    return tables.read_balances(
        Upload("b.csv", buffer.getvalue().encode()), ReadOptions(**options)
    )


@fuzz
@given(
    amounts=st.integers(0, 9).flatmap(
        lambda places: st.lists(
            st.decimals(0, 10**11, places=places), min_size=1, max_size=4
        )
    ),
    style=st.sampled_from(
        [
            (".", ",", ","),
            (".", "", ","),
            (".", ",", "\t"),
            (",", ".", ";"),
            (",", "", ";"),
            (",", " ", "\t"),
        ]
    ),
    affix=st.sampled_from(["{}", "{} €", "EUR {}"]),
)
def test_an_amount_is_read_exactly_or_called_ambiguous(amounts, style, affix):
    mark, group, delimiter = style
    cells = [
        affix.format(f"{amount:,f}".translate({ord(","): group, ord("."): mark}))
        for amount in amounts
    ]
    micros = [
        int(amount.quantize(Decimal("1e-6"), ROUND_HALF_EVEN) * 10**6)
        for amount in amounts
    ]
    days = ["2027-01-01"] * len(cells)

    assert (
        balances(delimiter, days, cells, decimal=mark)["spent_micros"].to_list()
        == micros
    )
    try:
        assert balances(delimiter, days, cells)["spent_micros"].to_list() == micros
    except InputError as error:
        assert "ambiguous" in str(error)


FORMS = {
    "%Y-%m-%d %H:%M:%S": None,
    "%Y/%m/%d %H:%M:%S": None,
    "%d.%m.%Y %H:%M:%S": "dmy",
    "%d/%m/%Y %H:%M:%S": "dmy",
    "%m/%d/%Y %I:%M:%S %p": "mdy",
    "%b %d, %Y, %I:%M:%S %p": None,
    "%a, %d %B %Y %H:%M:%S GMT": None,
}
instants = st.integers(10**8, 4 * 10**9).map(
    lambda seconds: datetime.fromtimestamp(seconds, UTC)
)


@fuzz
@given(st.lists(instants, min_size=1, max_size=4), st.sampled_from(list(FORMS)))
def test_a_time_is_read_exactly_or_called_ambiguous(times, form):
    cells, expected = [time.strftime(form) for time in times], list(map(to_us, times))

    assert (
        balances(",", cells, "1234", date_order=FORMS[form])["as_of_us"].to_list()
        == expected
    )
    try:
        assert balances(",", cells, "1234")["as_of_us"].to_list() == expected
    except InputError as error:
        assert "ambiguous" in str(error)


@fuzz
@given(
    st.lists(
        st.tuples(
            instants, st.integers(0, 999_999), st.integers(-48, 56), st.integers(0, 6)
        ),
        min_size=1,
        max_size=15,
    )
)
def test_iso_times_in_mixed_forms_match_the_standard_library(parts):
    cells = []
    for time, microsecond, quarters, digits in parts:
        local = time.replace(microsecond=microsecond).astimezone(
            timezone(timedelta(minutes=15 * quarters))
        )
        written = local.isoformat(timespec="microseconds")
        cells.append(
            written[: 20 + digits].rstrip(".") + written[26:].replace("+00:00", "Z")
        )
    good = tables.check_events([CLICK | {"time": cell} for cell in cells]).good
    assert good["time_us"].to_list() == [
        to_us(datetime.fromisoformat(cell)) for cell in cells
    ]


@fuzz
@given(
    st.dictionaries(
        st.sampled_from([*CLICK, "count", "pctr", "charged_at", "Cost", "problem", ""]),
        values,
        max_size=3,
    )
)
def test_no_record_can_spoil_its_neighbour(change):
    checked = tables.check_events([CLICK, CLICK | change])
    assert checked.good.row(0) == tables.check_events([CLICK]).good.row(0)
    assert checked.good.height + checked.bad.height == 2


@fuzz
@given(
    st.dictionaries(
        st.sampled_from(
            [
                "campaign_id",
                "budget",
                "start",
                "end",
                "timezone",
                "currency",
                "schedule",
                "status",
                "max_bid",
            ]
        ),
        values,
        max_size=3,
    )
)
def test_any_campaign_is_good_or_bad(change):
    checked = tables.check_campaigns(
        [{"campaign_id": "a", "budget": 1, "start": "2027-01-01"} | change]
    )
    assert checked.good.height + checked.bad.height == 1
    assert all(0 <= budget <= 10**18 for budget in checked.good["budget_micros"])


SAMPLES = {
    "e.csv": pl.DataFrame([CLICK] * 3).write_csv().encode(),
    "e.tsv": pl.DataFrame([CLICK] * 3).write_csv(separator="\t").encode("utf-16"),
    "e.jsonl": (json.dumps(CLICK) + "\n").encode() * 3,
}


@fuzz
@given(
    st.sampled_from(list(SAMPLES)),
    st.lists(
        st.tuples(
            st.integers(0, 400),
            st.integers(0, 30),
            noise.map(str.encode) | st.binary(max_size=4),
        ),
        max_size=4,
    ),
)
def test_a_damaged_file_is_read_or_refused(name, edits):
    data = SAMPLES[name]
    for at, cut, inserted in edits:
        data = data[:at] + inserted + data[at + cut :]
    with suppress(InputError):
        checked = tables.check_events(Upload(name, data))
        assert checked.good.height + checked.bad.height == checked.original.height
    with suppress(InputError):
        assert tables.read_table(Upload(name, data)).width


@fuzz
@given(noise | st.text())
def test_any_schedule_is_read_or_refused(text):
    with suppress(InputError):
        assert parse_schedule(text).any()
