"""The JSON in the history's columns. If one of these fails, the change needs a revision."""

import json
from contextlib import closing
from dataclasses import fields
from datetime import UTC, datetime
from functools import partial

import pytest

from autobid.backends.sql import stored_json
from autobid.backends.sql.database import Database
from autobid.errors import InputError
from autobid.service.ports.history import Vitals
from tests.backends.released import released_file

# As the first release wrote them.
VITALS = (
    '{"name":"host:7","roles":["intake"],"time":"2026-04-01T09:00:00.250000Z",'
    '"clock":"2026-04-01T09:00:00Z","lag_records":{"intake":3},"recent_errors":{},'
    '"lost_shards":[1],"index_backlog":2,"propagation_seconds":null}'
)
DECODERS = {
    "vitals": stored_json.decode_vitals,
    "status": stored_json.decode_status,
    "off_plan": lambda row: stored_json.decode_off_plan(f"[{row}]"),
    "curve": partial(stored_json.decode_curve, time=datetime.now(UTC)),
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """One document of each kind, from the first release's history after today's revisions."""
    path = released_file(tmp_path_factory.mktemp("released"), "history")
    with closing(Database(path)) as database, database.reading() as connection:
        select = connection.exec_driver_sql
        status, off_plan = select("SELECT status, off_plan FROM autobid_shards").first()
        curve = select("SELECT points FROM autobid_curves").scalar()
    return {
        "vitals": json.loads(VITALS),
        "status": json.loads(status),
        "off_plan": json.loads(off_plan)[0],
        "curve": json.loads(curve),
    }


def test_vitals_are_written_as_they_were_read_with_every_field():
    vitals = stored_json.decode_vitals(VITALS)

    assert (vitals.roles, vitals.time.microsecond) == (("intake",), 250_000)
    assert stored_json.encode_vitals(vitals) == VITALS
    assert len(json.loads(VITALS)) == len(fields(Vitals))


def test_a_shards_status_is_written_as_it_was_read(stored):
    status = stored_json.decode_status(json.dumps(stored["status"]))

    assert json.loads(stored_json.encode_status(status)) == stored["status"]


def test_a_new_column_of_reports_does_not_slip_into_the_campaigns_off_plan(stored):
    text = stored_json.encode_off_plan([stored["off_plan"] | {"clicks": 1}])

    assert json.loads(text) == [stored["off_plan"]]


@pytest.mark.parametrize("kind", DECODERS)
def test_a_missing_or_unknown_field_is_an_error(stored, kind):
    decode = DECODERS[kind]
    document = stored[kind]
    assert decode(json.dumps(document))

    with pytest.raises(InputError, match="stray"):
        decode(json.dumps(document | {"stray": 1}))
    for missing in document:
        rest = {name: value for name, value in document.items() if name != missing}
        with pytest.raises(InputError, match=missing):
            decode(json.dumps(rest))
