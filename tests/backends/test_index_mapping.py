"""A team's own field names, units and way of stopping, and the mappings that are refused."""

import pytest

from autobid.cli.wiring import open_index
from autobid.errors import InputError
from autobid.service.settings.schema import Settings
from tests.service.index_writer.helpers import FIELDS, eventually, open_rig


def foreign(bid_type, campaign_type="keyword"):
    pricing = {"properties": {"cpc": {"type": bid_type}, "on": {"type": "boolean"}}}
    return {
        "owner": {"properties": {"id": {"type": campaign_type}}},
        "pricing": pricing,
    }


NAMES = {
    "campaign_field": "owner.id",
    "bid_field": "pricing.cpc",
    "flag_field": "pricing.on",
}


async def pricing(store):
    return {
        key: document["pricing"] for key, document in (await store.documents()).items()
    }


@pytest.mark.parametrize(
    ("bid_type", "unit", "usual", "tiny"),
    [("double", "currency", 2.759, 0.004), ("integer", "cents", 275, 1)],
)
async def test_units_and_numeric_campaign_ids(
    store, tmp_path, bid_type, unit, usual, tiny
):
    await store.create(foreign(bid_type, "long"))
    await store.put(
        {
            f"ad{number}": {"owner": {"id": number}, "pricing": {"floor": 1}}
            for number in (7, 8)
        }
    )
    async with open_rig(
        tmp_path, index=store.section | NAMES | {"bid_unit": unit}
    ) as rig:
        rig.start()
        await rig.publish(
            {"7": 2_759_000, "8": 4000, "007": 1, "not a number": 1, "9" * 20: 1},
            version=1,
        )
        await rig.settled()

    assert await pricing(store) == {
        "ad7": {"floor": 1, "cpc": usual},
        "ad8": {"floor": 1, "cpc": tiny},
    }


@pytest.mark.parametrize(
    ("stop", "serving", "stopped"),
    [
        ("zero", {"cpc": 2.5}, {"cpc": 0}),
        ("flag", {"cpc": 2.5, "on": True}, {"cpc": 2.5, "on": False}),
        ("remove", {"cpc": 2.5}, {}),
    ],
)
@pytest.mark.parametrize(
    "store", [pytest.param("opensearch", marks=pytest.mark.server)], indirect=True
)
async def test_each_way_of_stopping_is_written_repaired_and_lifted(
    store, tmp_path, stop, serving, stopped
):
    """Only on OpenSearch: the test build of Elasticsearch has no scripting or rank_feature."""
    await store.create(foreign("double" if stop == "zero" else "rank_feature"))
    await store.put({"ad": {"owner": {"id": "a"}, "pricing": {}}})
    async with open_rig(
        tmp_path, index=store.section | NAMES | {"bid_unit": "currency", "stop": stop}
    ) as rig:
        rig.start()
        await rig.publish({"a": 2_500_000}, version=1)
        await eventually(lambda: pricing(store), {"ad": serving})
        before = await store.documents()
        await rig.publish({"a": 0}, version=2)
        await eventually(lambda: pricing(store), {"ad": stopped})
        await store.put(before)
        await eventually(lambda: pricing(store), {"ad": stopped})
        await rig.publish({"a": 2_500_000}, version=3)
        await eventually(lambda: pricing(store), {"ad": serving})


@pytest.mark.parametrize("campaign_field", ["campaign_id", "_id"])
async def test_an_index_that_was_never_given_a_mapping(store, tmp_path, campaign_field):
    await store.create({})
    section = store.section | {
        "campaign_field": campaign_field,
        "bid_field": "bid",
        "bid_unit": "currency",
    }
    async with open_rig(tmp_path, index=section) as rig:
        rig.start()
        await store.put({name: {"campaign_id": name} for name in ("Camp-1", "Camp-2")})
        await rig.publish({"Camp-1": 0}, version=1)
        await rig.publish({"Camp-2": 2_750_000}, version=2)

        async def fractional():
            query = {"query": {"range": {"bid": {"gt": 2.5, "lt": 3}}}}
            return (await store.call("POST", f"/{store.name}/_count", query))["count"]

        await eventually(fractional, 1)


@pytest.mark.parametrize(
    ("fields", "mapping", "section", "message"),
    [
        (FIELDS, {}, {"bid_unit": "currency"}, "2.75 as 2"),
        (FIELDS, {}, {"campaign_field": "campaign"}, "no field 'campaign'"),
        (FIELDS | {"campaign_id": {"type": "text"}}, {}, {}, "cannot match"),
        (FIELDS | {"bid_micros": {"type": "keyword"}}, {}, {}, "not as a plain number"),
        (FIELDS | {"autobid_version": {"type": "float"}}, {}, {}, "not long"),
        (FIELDS, {"_source": {"excludes": ["embedding"]}}, {}, "drop the other fields"),
        (FIELDS, {"dynamic": "strict"}, {"stop": "flag"}, "no field 'serving'.*PUT"),
        (FIELDS, {"dynamic": False}, {"bid_field": "cpc"}, "no field 'cpc'"),
    ],
)
async def test_a_mapping_that_would_harm_bids_or_ads_is_refused(
    store, fields, mapping, section, message
):
    await store.create(fields, **mapping)
    async with open_index(Settings(index=store.section | section)) as index:
        with pytest.raises(InputError, match=message):
            await index.check()


async def test_a_mistyped_index_is_refused_and_not_created(store, tmp_path):
    async with open_rig(tmp_path, index=store.section) as rig:
        await rig.publish({"a": 100}, version=1)
        with pytest.raises(InputError, match="no index or alias"):
            await rig.start()
        rig.writers.clear()

    assert await store.call("GET", f"/{store.name}*") == {}
