"""Forecasts over HTTP, for a sign-up page's server to ask: how many clicks for this budget?"""

from pathlib import Path
from typing import Annotated

import polars as pl
from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, ConfigDict, Field

from autobid.errors import InputError
from autobid.models.forecast.inputs import conform
from autobid.service.intake.first_curves import load_forecaster

MAX_BUDGETS = 100
MAX_TEXT = 10_000
# An error repeats no more of a name than this.
_SHOWN_CHARACTERS = 60

Text = Annotated[str, Field(max_length=MAX_TEXT)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")

    budgets: list[Amount] = Field(
        min_length=1, max_length=MAX_BUDGETS, description="Each for 30 days."
    )
    campaign_id: Text | None = Field(
        None, description="Start from this row of the configured features."
    )
    features: dict[str, Text | bool | float | list[Text] | None] = Field(
        {}, description="Features by column. Any that is left out counts as unknown."
    )


class Forecast(BaseModel):
    budget: float
    clicks: float
    clicks_low: float = Field(description="With `clicks_high`, the 80% interval.")
    clicks_high: float
    cpc: float
    spend: float = Field(description="Less than the budget where the market runs out.")


def make_router(model: Path, features: Path | None = None) -> APIRouter:
    load_forecaster(model, features)
    router = APIRouter(tags=["forecast"])

    @router.post("/forecast")
    def forecast(question: Question) -> list[Forecast]:
        """Clicks and cost per click at each budget, for an advertiser with no history."""
        forecaster, known = load_forecaster(model, features)
        unknown = question.features.keys() - forecaster.columns
        if unknown:
            name = min(unknown)[:_SHOWN_CHARACTERS]
            columns = ", ".join(forecaster.columns)
            raise InputError(f"The model has no feature {name!r}. It reads: {columns}.")
        row = _known_features(known, question.campaign_id) | question.features
        given = pl.DataFrame({name: [value] for name, value in row.items()})
        table = conform(given, forecaster.model.scorer.columns, complete=False)
        answers = forecaster.model.forecast(table, question.budgets)
        return [Forecast(**answer) for answer in answers.iter_rows(named=True)]

    return router


def _known_features(known: pl.DataFrame, campaign_id: str | None) -> dict[str, object]:
    if campaign_id is None:
        return {"campaign_id": ""}
    row = known["campaign_id"].index_of(campaign_id)
    if row is None:
        shown = campaign_id[:_SHOWN_CHARACTERS]
        raise HTTPException(404, f"{shown!r} is not in models.forecast_features.")
    return known.row(row, named=True)
