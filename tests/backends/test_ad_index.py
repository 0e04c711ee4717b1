"""What every ad index promises."""

import pytest

from autobid.cli.wiring import open_index
from autobid.service.ports.ad_index import Change, Fault
from autobid.service.settings.schema import Settings
from tests.service.index_writer.helpers import Store, elasticsearch_account

AWKWARD = ['say "hi"\n', "007", "7", "100%d", "ü/../*", "a b"]
CAMPAIGNS = [*AWKWARD, *(f"c{number}" for number in range(2500))]


@pytest.fixture(
    params=[
        "sqlite",
        *(
            pytest.param(name, marks=pytest.mark.server)
            for name in ("opensearch", "elasticsearch")
        ),
    ]
)
async def index(request, servers, unique, tmp_path):
    if request.param == "sqlite":
        async with open_index(Settings(storage={"folder": tmp_path})) as index:
            yield index
        return
    url = servers.require(request.param)
    store = Store(
        {"url": url}
        if request.param == "opensearch"
        else elasticsearch_account(servers),
        unique,
    )
    await store.create()
    await store.add_ads(CAMPAIGNS)
    async with open_index(Settings(index=store.section)) as index:
        assert await index.check() == {unique}
        yield index
    await store.close()


async def test_written_bids_are_found_under_exactly_their_campaign(index):
    ads = await index.find(AWKWARD)
    assert sorted((ad.campaign_id, ad.bid_micros, ad.version) for ad in ads) == [
        (name, None, None) for name in sorted(AWKWARD)
    ]

    changes = [
        Change(ad, AWKWARD.index(ad.campaign_id) * 1_000_001, 2**53 - 1) for ad in ads
    ]
    assert await index.write(changes, refresh=True) == []

    for number, name in enumerate(AWKWARD):
        (ad,) = await index.find([name])
        assert (ad.bid_micros, ad.version) == (number * 1_000_001, 2**53 - 1)


async def test_a_writer_that_missed_a_change_cannot_write(index):
    (mine,), (theirs,) = await index.find(["c1"]), await index.find(["c1"])
    (other,) = await index.find(["c2"])
    assert await index.write([Change(theirs, 0, 8)]) == []

    (failure,) = await index.write([Change(mine, 500, 7), Change(other, 600, 7)])

    assert (failure.ad, failure.fault) == (mine, Fault.CHANGED)
    assert [
        (ad.bid_micros, ad.version) for ad in await index.reread([mine, other])
    ] == [(0, 8), (600, 7)]


async def test_an_ad_can_be_written_again_without_being_read(index):
    (ad,) = await index.find(["c1"])
    for version, bid_micros in [(1, 100), (1, 100), (2, 300)]:
        assert await index.write([Change(ad, bid_micros, version)]) == []
    await index.refresh()

    assert [found.bid_micros for found in await index.find(["c1"])] == [300]


async def test_a_scan_gives_every_ad_once(index):
    ads = await index.find(CAMPAIGNS)
    assert await index.write([Change(ad, 5, 1) for ad in ads], refresh=True) == []

    scanned = [
        (ad.campaign_id, ad.bid_micros) async for page in index.scan() for ad in page
    ]

    assert sorted(scanned) == sorted((name, 5) for name in CAMPAIGNS)
    assert [page async for page in index.scan(only_new=True)] == []
