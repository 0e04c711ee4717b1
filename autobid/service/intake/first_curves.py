"""Forecast curves for new campaigns. They are journaled with the campaigns, so replay needs no model."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from autobid.core.engine import Engine

if TYPE_CHECKING:
    from autobid.models.forecast import Forecaster


def forecast_curves(
    campaigns: pl.DataFrame, model: Path, features: Path | None
) -> pl.DataFrame:
    """A campaign with no features is forecast from its market alone, unless it has an `initial_bid`."""
    from autobid.models.forecast.inputs import conform

    forecaster, known = load_forecaster(model, features)
    others = campaigns.filter(pl.col("initial_bid_micros").is_null()).join(
        known, on="campaign_id", how="anti"
    )
    guessed = conform(
        others.select("campaign_id", "market"),
        forecaster.model.scorer.columns,
        complete=False,
    )
    return forecaster.first_curves(campaigns, pl.concat([known, guessed]))


def adopt_first_curves(engine: Engine, curves: pl.DataFrame) -> None:
    """A forecast never replaces a curve that a campaign already has."""
    lacking = engine.campaign_ids.filter(~engine.has_curve)
    if len(wanted := curves.filter(pl.col("campaign_id").is_in(lacking.implode()))):
        engine.update(curves=wanted)


def load_forecaster(
    model: Path, features: Path | None
) -> tuple["Forecaster", pl.DataFrame]:
    """The model and the known features, read again when either file has changed."""
    stamps = tuple(
        path.stat().st_mtime_ns for path in (model, features) if path and path.exists()
    )
    return _load(model, features, stamps)


@lru_cache(maxsize=1)
def _load(
    model: Path, features: Path | None, _stamps: tuple[int, ...]
) -> tuple["Forecaster", pl.DataFrame]:
    from autobid.models.forecast import Forecaster

    forecaster = Forecaster.load(model)
    nobody = pl.DataFrame(
        schema=dict.fromkeys(["campaign_id", *forecaster.columns], pl.String)
    )
    return forecaster, forecaster.known_features(features or nobody)
