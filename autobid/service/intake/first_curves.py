"""Forecast curves for new campaigns. They go in the journal, so that replay needs no model.

The forecaster takes a second to import, and most installations have none. So it is imported here
at its first use.
"""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

if TYPE_CHECKING:
    from autobid.models.forecast import Forecaster


def forecast_curves(
    campaigns: pl.DataFrame, model: Path, features: Path | None
) -> pl.DataFrame:
    """A campaign with neither features nor an `initial_bid` is forecast from its market alone."""
    from autobid.models.forecast.inputs import conform

    forecaster, known = load_forecaster(model, features)
    without_bid = campaigns.filter(pl.col("initial_bid_micros").is_null())
    unknown = without_bid.join(known, on="campaign_id", how="anti")
    markets = unknown.select("campaign_id", "market")
    guessed = conform(markets, forecaster.model.scorer.columns, complete=False)
    return forecaster.first_curves(campaigns, pl.concat([known, guessed]))


def load_forecaster(
    model: Path, features: Path | None
) -> tuple["Forecaster", pl.DataFrame]:
    """The model and the known features, read again when either file has changed."""
    files = [path for path in (model, features) if path and path.exists()]
    changed_ns = tuple(path.stat().st_mtime_ns for path in files)
    return _load(model, features, changed_ns)


@lru_cache(maxsize=1)
def _load(
    model: Path, features: Path | None, _changed_ns: tuple[int, ...]
) -> tuple["Forecaster", pl.DataFrame]:
    from autobid.models.forecast import Forecaster

    forecaster = Forecaster.load(model)
    columns = ["campaign_id", *forecaster.columns]
    nobody = pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
    return forecaster, forecaster.known_features(features or nobody)
