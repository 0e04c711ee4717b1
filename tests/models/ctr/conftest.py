import pytest

from autobid.models import ctr
from autobid_sim.click_logs import click_log


@pytest.fixture(scope="package")
def log():
    return click_log("display", 20_000, 0.1, seed=7)


@pytest.fixture(scope="package")
def model(log):
    return ctr.train(
        log.table, "click", ctr.Settings(bits=18, crosses=[("c0", "tags")])
    ).model


@pytest.fixture(scope="package")
def model_path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("ctr") / "clicks.model"
    model.save(path)
    return path
