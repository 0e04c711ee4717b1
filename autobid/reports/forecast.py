"""The page that `forecast evaluate` writes."""

import polars as pl
from markupsafe import Markup

from autobid.models.forecast.evaluation import Evaluation
from autobid.reports.charts import GREY, Axis, Series, bars, chart
from autobid.reports.pages import Section, page

_FEATURES_SHOWN = 12


def score_rows(evaluation: Evaluation) -> list[dict[str, str]]:
    by_budget = evaluation.scores.sort("budget", maintain_order=True)
    return [
        {
            "Model": score["model"],
            "Budget": _budget(score["budget"]),
            "Campaigns": f"{score['campaigns']:,}",
            "RMSE": f"{score['rmse']:,.1f}",
            "PMAE": _if_known(score["pmae"], ".3f"),
            "In the 80% interval": _if_known(score["coverage"], ".1%"),
        }
        for score in by_budget.iter_rows(named=True)
    ]


def evaluation_page(evaluation: Evaluation, subtitle: str) -> str:
    scores = evaluation.scores
    top = evaluation.importance.head(_FEATURES_SHOWN)
    budgets = list(map(_budget, scores["budget"].unique(maintain_order=True)))
    pmae = scores.group_by("model", maintain_order=True).agg("pmae")
    by_model = dict(pmae.iter_rows())
    errors = bars("Proportional error (PMAE) by budget", budgets, by_model)
    features = bars(
        "Rise in PMAE when shuffled",
        top["feature"].to_list(),
        {"autobid": top["pmae_rise"]},
    )
    sections = [
        Section(
            "Errors",
            charts=[errors, _scatter(evaluation.points)],
            rows=score_rows(evaluation),
        ),
        Section(
            "Features that mattered",
            "Features that repeat each other share the credit, so each may look small.",
            charts=[features],
        ),
    ]
    return page("Click forecasts", sections, subtitle)


def _scatter(points: pl.DataFrame) -> Markup:
    ends = points["real"].filter(points["real"] > 0).sort()
    series = [
        Series("campaigns", points["real"], points["clicks"], "points"),
        Series("exact", ends, ends, dashed=True, color=GREY),
    ]
    title = "Forecast against real clicks"
    return chart(title, series, Axis("real", "log"), Axis("autobid", "log"))


def _if_known(value: float | None, spec: str) -> str:
    return "" if value is None else format(value, spec)


def _budget(budget: float | None) -> str:
    return "as spent" if budget is None else f"{budget:,.10g}"
