"""Columns that are known only once a campaign has run, and so cannot help to forecast it."""

import re
from collections.abc import Sequence
from itertools import combinations

import polars as pl

from autobid.tables.headers import squash
from autobid.tables.notes import warn
from autobid.tables.reports import splits_campaigns
from autobid.tables.units import words_of

_OUTCOME = (
    r"e?cp[acmlv]|ctr|cvr|roas|roi|acos|costs?|spen[dt]|clicks?|impr|impressions?|conv"
    r"|conversions?|interactions?|reach|results?|purchases|leads|kosten|klicks"
)
_QUALIFIER = (
    r"avg|average|mean|total|all|per|rate|through|link|unique|value|amount|share|search"
    r"|top|abs|view|metrics|micros|cents|log|actual|effective|in|usd|eur|gbp|1|000|1000"
)
# Any other word makes it someone else's result, as in `market_cpc_mean` or `prior_ctr`.
_OUTCOME_HEADER = re.compile(
    rf"(?:(?:{_QUALIFIER}) )*(?:{_OUTCOME})(?: (?:{_OUTCOME}|{_QUALIFIER}))*"
)
# No honest feature ranks campaigns this exactly as an outcome does.
_SAME_RANKING = 0.999
_FEWEST_VALUES = 20
_MOST_ROWS = 2000
_MOST_OUTCOMES = 6


def is_outcome(header: str) -> bool:
    return bool(_OUTCOME_HEADER.fullmatch(words_of(header)))


def without_leaks(
    table: pl.DataFrame, outcomes: pl.DataFrame, reserved: Sequence[str]
) -> pl.DataFrame:
    """The features without what derives from the outcome, by its name or its values."""
    never = set(map(squash, reserved))
    names = [name for name in table.columns if squash(name) not in never]
    leaks = {name for name in names if is_outcome(name)}
    varying = _varying(table, names)
    if any(map(splits_campaigns, varying)):
        leaks.update(varying)
    leaks.update(
        _derived(table, outcomes, [name for name in names if name not in leaks])
    )
    if noted := [
        name for name in names if name in leaks and not splits_campaigns(name)
    ]:
        warn(
            "These columns are left out of the features, because they are known only "
            f"once a campaign has run: {', '.join(noted)}."
        )
    return table.drop(leaks)


def _varying(table: pl.DataFrame, names: list[str]) -> list[str]:
    """The columns that differ between one campaign's rows."""
    campaigns = table["campaign_id"].n_unique()
    if campaigns == table.height:
        return []
    return [name for name in names if table.n_unique(["campaign_id", name]) > campaigns]


def _derived(
    table: pl.DataFrame, outcomes: pl.DataFrame, names: list[str]
) -> list[str]:
    """The columns that rank campaigns as an outcome does, or as the ratio of two."""
    single = outcomes.filter(pl.col("campaign_id").is_unique(), pl.col("clicks") > 0)
    rows = single.head(_MOST_ROWS).select("campaign_id", "spend", "clicks")
    features = rows.select("campaign_id").join(
        table.unique("campaign_id", keep="first"),
        on="campaign_id",
        how="left",
        maintain_order="left",
    )
    numeric = [
        column
        for column in features
        if column.dtype.is_numeric() and column.n_unique() >= _FEWEST_VALUES
    ]
    named = [column for column in numeric if is_outcome(column.name)]
    results = [rows["spend"], rows["clicks"], *named[:_MOST_OUTCOMES]]
    results += [one / other for one, other in combinations(results, 2)]
    return [
        column.name
        for column in numeric
        if column.name in names and _ranks_alike(column, results)
    ]


def _ranks_alike(column: pl.Series, results: list[pl.Series]) -> bool:
    likeness = pl.select(
        pl.corr(pl.lit(column), pl.lit(result), method="spearman").alias(str(position))
        for position, result in enumerate(results)
    )
    return any(abs(value or 0) >= _SAME_RANKING for value in likeness.row(0))
