"""`autobid forecast`: clicks at a budget for new advertisers, and their first spend curves."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autobid.cli.options import Columns, DateOrder, DecimalMark, Json, read_options
from autobid.cli.printing import print_json, print_result, print_rows
from autobid.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from autobid.models.forecast.evaluation import Evaluation

app = typer.Typer(
    no_args_is_help=True, help="Forecast clicks at a budget for new advertisers."
)

Features = Annotated[
    Path, typer.Option(help="campaign_id, then any numeric or categorical columns.")
]
Curves = Annotated[
    Path, typer.Option(help="Spend curves, or a report: campaign_id, spend, clicks.")
]
Campaigns = Annotated[Path, typer.Option(help="The campaigns table.")]
Saved = Annotated[Path, typer.Option(help="A model from `autobid forecast train`.")]
Out = Annotated[Path, typer.Option(help="The table to write.")]


@app.command("features")
def compute_features(
    auctions: Annotated[Path, typer.Option(help="The auction log.")],
    campaigns: Campaigns,
    out: Out,
    businesses: Annotated[
        Path | None,
        typer.Option(help="campaign_id, categories, market, and any other attributes."),
    ] = None,
    category_tree: Annotated[
        Path | None, typer.Option(help="category, parent.")
    ] = None,
    as_of: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"], help="Look back from this day, not each start."
        ),
    ] = None,
    reserve: Annotated[
        float, typer.Option(min=0, help="The price of a click in an open slot.")
    ] = 0.0,
    columns: Columns = None,
    date_order: DateOrder = None,
    decimal: DecimalMark = None,
    as_json: Json = False,
) -> None:
    """Compute business features from what similar advertisers met before each campaign's start."""
    from autobid.models.forecast import build_features
    from autobid.tables import require_apart

    require_apart([out], [auctions, campaigns, businesses, category_tree])
    options, day = (
        read_options(columns, date_order, decimal),
        as_of.date() if as_of else None,
    )
    table = build_features(
        auctions,
        campaigns,
        businesses,
        category_tree,
        as_of=day,
        reserve=reserve,
        options=options,
    )
    _write(table, out, "rows of features", as_json)


@app.command()
def train(
    features: Features,
    curves: Curves,
    model: Annotated[Path, typer.Option(help="Where to save the model.")],
    currency: Annotated[
        str | None, typer.Option(help="Give first curves only in this currency.")
    ] = None,
    columns: Columns = None,
    decimal: DecimalMark = None,
    as_json: Json = False,
) -> None:
    """Fit clicks at a budget."""
    from autobid.models.forecast import Forecaster
    from autobid.tables import require_apart

    require_apart([model], [features, curves])
    forecaster = Forecaster.train(
        features, curves, read_options(columns, None, decimal), currency
    )
    forecaster.save(model)
    source = "report" if forecaster.model.ladder.from_report else "curves"
    if as_json:
        print_json(
            {"model": str(model), "learned_from": source, "columns": forecaster.columns}
        )
    else:
        print(f"Learned from the {source} and saved {model}.")
        print(
            f"Features: {', '.join(forecaster.columns) or 'none that tell campaigns apart'}."
        )


@app.command()
def predict(
    features: Features,
    model: Saved,
    out: Out,
    budgets: Annotated[
        str | None,
        typer.Option(metavar="300,450,750", help="By default, the `budget` column."),
    ] = None,
    columns: Columns = None,
    decimal: DecimalMark = None,
    as_json: Json = False,
) -> None:
    """Write clicks, their 80% interval and the cost per click for each campaign and budget."""
    from autobid.models.forecast import Forecaster
    from autobid.tables import require_apart

    require_apart([out], [features, model])
    asked = None if budgets is None else _amounts(budgets)
    table = Forecaster.load(model).predict(
        features, asked, read_options(columns, None, decimal)
    )
    _write(table, out, "forecasts", as_json)


@app.command()
def bootstrap(
    campaigns: Campaigns,
    features: Features,
    model: Saved,
    out: Out,
    columns: Columns = None,
    date_order: DateOrder = None,
    decimal: DecimalMark = None,
    as_json: Json = False,
) -> None:
    """Write a first spend curve, with its uncertainty, for each campaign."""
    from autobid.models.forecast import Forecaster
    from autobid.tables import require_apart

    require_apart([out], [campaigns, features, model])
    curves = Forecaster.load(model).bootstrap(
        campaigns, features, read_options(columns, date_order, decimal)
    )
    _write(curves.drop("impressions"), out, "curve points", as_json)


@app.command()
def evaluate(
    features: Features,
    curves: Curves,
    next_features: Annotated[
        Path | None,
        typer.Option(help="Test on these. By default, on the last month of `start`."),
    ] = None,
    next_curves: Annotated[
        Path | None, typer.Option(help="Their curves, if not in --curves.")
    ] = None,
    budgets: Annotated[
        str, typer.Option(help="Where to read the curves.")
    ] = "300,450,750",
    out: Annotated[
        Path | None,
        typer.Option(help="A folder for report.html, scores and importance."),
    ] = None,
    columns: Columns = None,
    date_order: DateOrder = None,
    decimal: DecimalMark = None,
    as_json: Json = False,
) -> None:
    """Compare models on advertisers that they were not trained on."""
    from autobid.models.forecast import evaluation

    if next_curves and not next_features:
        raise InputError("--next-curves needs --next-features.")
    asked, options = _amounts(budgets), read_options(columns, date_order, decimal)
    training, testing, how = evaluation.hold_out(
        features, curves, next_features, next_curves, options
    )
    result = evaluation.evaluate(training, testing, asked)
    summary = f"Trained on {result.trained_on:,} campaigns and tested on {result.tested_on:,}: {how}."
    if out:
        _save_evaluation(result, summary, out)
    _print_evaluation(result, summary, as_json)


def _amounts(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(
            f"--budgets {text!r} must be plain numbers, as in --budgets 300,450,750."
        ) from None


def _write(table: "pl.DataFrame", out: Path, what: str, as_json: bool) -> None:
    from autobid.tables import write_table

    write_table(table, out)
    summary = {"rows": len(table), "out": str(out)}
    print_result(summary, f"Wrote {len(table):,} {what} to {out}.", as_json)


def _save_evaluation(result: "Evaluation", summary: str, out: Path) -> None:
    from autobid.reports.forecast import evaluation_page
    from autobid.tables import replacing, write_table

    with replacing(out) as draft:
        draft.mkdir()
        write_table(result.scores, draft / "scores.csv")
        write_table(result.importance, draft / "importance.csv")
        (draft / "report.html").write_text(
            evaluation_page(result, summary), encoding="utf-8"
        )


def _print_evaluation(result: "Evaluation", summary: str, as_json: bool) -> None:
    from autobid.reports.forecast import score_rows

    if as_json:
        counts = {"trained_on": result.trained_on, "tested_on": result.tested_on}
        tables = {
            "scores": result.scores.to_dicts(),
            "importance": result.importance.to_dicts(),
        }
        print_json(counts | tables)
        return
    print(summary)
    print_rows(score_rows(result))
    print(
        f"Features that mattered most: {', '.join(result.importance['feature'].head(5)) or 'none'}."
    )
