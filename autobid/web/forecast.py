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
        if unknown := sorted(question.features.keys() - forecaster.columns):
            raise InputError(
                f"The model has no feature {unknown[0][:60]!r}. It reads: {', '.join(forecaster.columns)}."
            )
        row: dict[str, object] = {"campaign_id": ""}
        if question.campaign_id is not None:
            if (found := known["campaign_id"].index_of(question.campaign_id)) is None:
                raise HTTPException(
                    404,
                    f"{question.campaign_id[:60]!r} is not in models.forecast_features.",
                )
            row = known.row(found, named=True)
        given = pl.DataFrame(
            {name: [value] for name, value in (row | question.features).items()}
        )
        table = conform(given, forecaster.model.scorer.columns, complete=False)
        answers = forecaster.model.forecast(table, question.budgets)
        return [Forecast(**answer) for answer in answers.iter_rows(named=True)]

    return router
