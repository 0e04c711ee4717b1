"""Reading features and outcomes into the frames that the model works on."""

import warnings
from dataclasses import dataclass

import polars as pl

from autobid.core.campaigns.spellings import as_known
from autobid.errors import InputError
from autobid.models.forecast.columns import TAG_SEPARATOR, FeatureColumns
from autobid.models.forecast.history import PastCurves, ReportRows, split_history
from autobid.models.forecast.leaks import is_outcome, without_leaks
from autobid.tables import InputWarning, ReadOptions, Source, read_outcomes, read_table
from autobid.tables.headers import squash
from autobid.tables.numbers import is_empty
from autobid.tables.reports import splits_campaigns

# Names, dates and outcomes are never features, so one report can serve as both features and curves.
NOT_FEATURES = (
    *("campaign_id", "business_id", "start", "end", "month", "budget"),
    *(
        "bid",
        "spend",
        "spent",
        "cost",
        "clicks",
        "impressions",
        "conversions",
        "cpc",
        "ctr",
    ),
)
_STRAY_SHARE = 0.1
_LARGEST = 1e30  # the model works in single precision


@dataclass(frozen=True)
class Examples:
    """Campaigns to learn from or to test on. `curves` and `report` point at rows of `table`."""

    table: pl.DataFrame
    outcomes: pl.DataFrame
    curves: PastCurves
    report: ReportRows

    @classmethod
    def join(cls, table: pl.DataFrame, outcomes: pl.DataFrame) -> "Examples":
        """Keep the outcomes whose campaign is in `table`, which has one row for each."""
        campaign = (
            outcomes["campaign_id"]
            .cast(pl.Enum(table["campaign_id"]), strict=False)
            .to_physical()
        )
        outcomes = outcomes.with_columns(campaign=campaign).drop_nulls("campaign")
        return cls(table, outcomes, *split_history(outcomes))

    @property
    def features(self) -> pl.DataFrame:
        """Every column that may be a feature, as numbers or as text."""
        reserved = set(map(squash, NOT_FEATURES))
        usable = [cells for cells in self.table if squash(cells.name) not in reserved]
        return self.table.select("campaign_id").hstack(
            [
                _as_number(cells) if cells.dtype.is_numeric() else as_text(cells)
                for cells in usable
                if not cells.dtype.is_temporal()
            ]
        )


def read_features(source: Source, options: ReadOptions | None = None) -> pl.DataFrame:
    table = read_table(source, options, required=["campaign_id"])
    starts = [name for name in table.columns if squash(name) in ("start", "startdate")]
    return (
        table.rename({starts[0]: "start"}) if starts and "start" not in table else table
    )


def read_examples(
    features: Source, curves: Source, options: ReadOptions | None = None
) -> Examples:
    outcomes = read_outcomes(curves, options).select(
        "campaign_id", "bid", "spend", "clicks"
    )
    table = read_features(features, options)
    outcomes = outcomes.with_columns(
        as_known(outcomes["campaign_id"], table["campaign_id"])
    )
    table = without_leaks(table, outcomes, NOT_FEATURES)
    examples = Examples.join(one_row_each(table, options), outcomes)
    if left_out := len(outcomes) - len(examples.outcomes):
        first = outcomes.join(
            examples.table, on="campaign_id", how="anti", maintain_order="left"
        ).item(0, 0)
        message = (
            f"{left_out:,} rows of the curves are of campaigns with no features, "
            f"such as {first!r}."
        )
        if examples.outcomes.is_empty():
            raise InputError(f"{message} The two tables must use the same campaign_id.")
        warnings.warn(f"{message} They are left out.", InputWarning, stacklevel=2)
    _warn_of_stray_text(examples.table)
    return examples


def _warn_of_stray_text(table: pl.DataFrame) -> None:
    for cells in table.select(pl.col(pl.String).exclude(NOT_FEATURES)):
        text = cells.filter(cells.cast(pl.Float64, strict=False).is_null()).drop_nulls()
        if 0 < len(text) <= _STRAY_SHARE * cells.count() and len(
            text := text.filter(~is_empty(text))
        ):
            message = (
                f"The feature '{cells.name}' is read as labels, not numbers, "
                f"because of {text[0][:60]!r}."
            )
            warnings.warn(message, InputWarning, stacklevel=3)


def one_row_each(table: pl.DataFrame, options: ReadOptions | None) -> pl.DataFrame:
    """A campaign may repeat, as in a report by month, if its features do not change."""
    if table["campaign_id"].n_unique() == len(table):
        return table
    reserved = set(map(squash, NOT_FEATURES[1:]))
    table = table.unique(
        [
            name
            for name in table.columns
            if not (
                squash(name) in reserved or is_outcome(name) or splits_campaigns(name)
            )
        ],
        keep="first",
        maintain_order=True,
    )
    if len(repeated := table.filter(pl.col("campaign_id").is_duplicated())):
        raise InputError(
            f"The features table has differing rows for campaign {repeated['campaign_id'][0]!r}. "
            "Keep one, or for a column that tells them apart, "
            f"{(options or ReadOptions()).how_to_map('campaign_id', 'YOUR_COLUMN')}."
        )
    return table


def conform(
    table: pl.DataFrame, columns: FeatureColumns, *, complete: bool = True
) -> pl.DataFrame:
    """The table with the model's columns and types. Unless `complete`, absent ones are empty."""
    headers = {squash(header): header for header in table.columns} | {
        name: name for name in table.columns
    }
    found = {
        name: headers.get(name, headers.get(squash(name))) for name in columns.names
    }
    if complete and (
        absent := [name for name, header in found.items() if header is None]
    ):
        raise InputError(
            f"The features table lacks columns that the model was trained on: {', '.join(absent)}. "
            "Add them (cells may be empty), or rename yours."
        )
    numbers = {column.name for column in columns.numbers}
    codes = {column.name for column in columns.categories if column.coded}
    typed = [table[name] for name in ("campaign_id", "budget") if name in table]
    for name, header in found.items():
        cells = (
            pl.repeat(None, len(table), eager=True) if header is None else table[header]
        )
        cells = cells.alias(name)
        typed.append(
            _as_number(cells, strict=name not in codes)
            if name in numbers
            else as_text(cells)
        )
    return pl.DataFrame(typed)


def own_budgets(table: pl.DataFrame) -> pl.Series:
    if "budget" not in table:
        raise InputError(
            "The features table has no 'budget' column. "
            "Add one, or give the budgets to forecast at."
        )
    budgets = _as_number(table["budget"])
    if len(bad := (budgets.fill_null(-1) < 0).arg_true()):
        raise InputError(
            f"Campaign {table['campaign_id'][bad[0]]!r} "
            f"has the budget {table['budget'][bad[0]]!r}. "
            "It must be an amount of 0 or more."
        )
    return budgets


def _as_number(cells: pl.Series, strict: bool = True) -> pl.Series:
    if cells.dtype.is_numeric() or cells.dtype == pl.Null:
        numbers = cells.cast(pl.Float64)
    else:
        text = as_text(cells)
        numbers = text.str.strip_chars().cast(pl.Float64, strict=False)
        if strict and len(
            bad := text.filter(numbers.is_null().to_numpy() & ~is_empty(text))
        ):
            raise InputError(
                f"The feature '{cells.name}' must be a number, but has {bad[0][:60]!r}."
            )
    return _finite(numbers)


def _finite(numbers: pl.Series) -> pl.Series:
    if abs(float(numbers.sum())) < _LARGEST:
        return numbers
    return numbers.set(~(numbers.abs() < _LARGEST).fill_null(False), None)


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():
        # A column of labels reads as numbers when only its numeric labels occur.
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if isinstance(cells.dtype, pl.List) and not cells.dtype.inner.is_nested():
        return cells.cast(pl.List(pl.String)).list.join(TAG_SEPARATOR)
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        raise InputError(
            f"The feature '{cells.name}' must hold numbers, labels or lists of labels."
        )
    return cells.cast(pl.String)
