import pytest

from autobid.backends.sql.database import Database
from autobid.backends.sql.history import SqlHistory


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
