import pytest

from autobid.backends.sql.database import Database
from autobid.backends.sql.history import SqlHistory
from tests.operations.site import fleet, open_site


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.server)])
def history_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/history.sqlite"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def database(history_url):
    database = Database(history_url)
    yield database
    database.close()


@pytest.fixture
def history(database):
    return SqlHistory(database)


@pytest.fixture
async def site(tmp_path):
    """Campaigns a and b in the north, and c in the south. Each needs a bid near 1."""
    north, south = fleet("a", "b", market="north"), fleet("c", market="south")
    async with open_site(
        tmp_path, {name: north[name] + south[name] for name in north}
    ) as site:
        yield site
