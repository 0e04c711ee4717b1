"""Businesses' own attributes, and their categories with all ancestors."""

import polars as pl

from autobid.models.forecast.columns import TAG_SEPARATOR
from autobid.models.forecast.inputs import as_text, one_row_each, read_features
from autobid.tables import ReadOptions, Source, read_table
from autobid.tables.headers import squash

_KNOWN = {
    "businessid": "business_id",
    "market": "market",
    "currency": "currency",
    "categories": "categories",
    "category": "categories",
}


def read_businesses(
    fleet: pl.DataFrame,
    businesses: Source | None,
    tree: Source | None,
    options: ReadOptions | None,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each campaign's and prospect's attributes as features, and a profile to find neighbours."""
    given = (
        fleet.select("campaign_id")
        if businesses is None
        else one_row_each(read_features(businesses, options), options)
    )
    headers = {
        _KNOWN[squash(name)]: name
        for name in reversed(given.columns)
        if squash(name) in _KNOWN
    }
    given = given.drop(*headers.values(), "budget", "start", strict=False).with_columns(
        as_text(given[headers[name]]).alias(name)
        if name in headers
        else pl.lit(None, pl.String).alias(name)
        for name in dict.fromkeys(_KNOWN.values())
    )
    own = fleet.select(
        "campaign_id",
        "start_us",
        "budget",
        own_market="market",
        own_currency="currency",
    )
    labels = (
        pl.col("categories")
        .str.split(TAG_SEPARATOR)
        .list.eval(pl.element().str.strip_chars())
    )
    rows = own.join(
        given, on="campaign_id", how="full", coalesce=True, maintain_order="left_right"
    ).with_columns(
        market=pl.coalesce(
            pl.col("own_market").replace("", None), "market", pl.lit("")
        ),
        currency=pl.coalesce(
            "own_currency", "currency", pl.col("own_currency").drop_nulls().mode().min()
        ),
        business=pl.coalesce("business_id", "campaign_id"),
        # Businesses with no category are all alike, so a market still has neighbours to offer.
        category=labels.list.unique(maintain_order=True).fill_null([""]),
    )
    profiles = rows.select(
        "campaign_id",
        "business",
        "currency",
        "market",
        "category",
        "start_us",
        "budget",
    )
    table = rows.select(
        "campaign_id",
        pl.col("start_us").cast(pl.Datetime("us", "UTC")).alias("start"),
        "budget",
        pl.col("market").replace("", None),
        *(
            [_with_ancestors(rows["category"], _parents(tree, options))]
            if "categories" in headers
            else []
        ),
        *(name for name in given.columns[:-4] if name != "campaign_id"),
    )
    return table, profiles


def _parents(tree: Source | None, options: ReadOptions | None) -> dict[str, list[str]]:
    if tree is None:
        return {}
    table = read_table(tree, options, required=["category", "parent"])
    edges = pl.DataFrame(
        [as_text(table[name]).str.strip_chars() for name in ("category", "parent")]
    )
    return dict(edges.drop_nulls().group_by("category").agg("parent").iter_rows())


def _with_ancestors(categories: pl.Series, parents: dict[str, list[str]]) -> pl.Series:
    def family(text: str) -> str:
        found = text.split(TAG_SEPARATOR)
        for category in found:
            found.extend(
                parent for parent in parents.get(category, ()) if parent not in found
            )
        return TAG_SEPARATOR.join(dict.fromkeys(found))

    joined = categories.list.join(TAG_SEPARATOR).alias("categories")
    families = {text: family(text) or None for text in joined.unique()}
    return joined.replace_strict(families, return_dtype=pl.String)
