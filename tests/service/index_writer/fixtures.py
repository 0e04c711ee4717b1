import pytest

from tests.service.index_writer.helpers import Store, elasticsearch_account, open_rig

SERVERS = [
    pytest.param(name, marks=pytest.mark.server)
    for name in ("opensearch", "elasticsearch")
]


@pytest.fixture(params=SERVERS)
async def store(request, servers, unique):
    url = servers.require(request.param)
    store = Store(
        {"url": url}
        if request.param == "opensearch"
        else elasticsearch_account(servers),
        unique,
    )
    store.server = request.param
    yield store
    await store.close()


@pytest.fixture
async def rig(store, tmp_path):
    await store.create()
    async with open_rig(tmp_path, index=store.section) as rig:
        yield rig
