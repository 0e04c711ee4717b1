"""`autobid forecast evaluate`: models compared on advertisers that they have not seen."""

from pathlib import Path
from typing import Annotated

import typer

from autobid.cli.forecast import Curves, Features, parse_budgets
from autobid.cli.options import Columns, DateOrder, DecimalMark, Json, read_options
from autobid.cli.printing import print_json, print_rows
from autobid.errors import InputError
from autobid.models.forecast import evaluation
from autobid.models.forecast.evaluation import Evaluation
from autobid.reports.forecast import evaluation_page, score_rows
from autobid.tables import replacing, write_table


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
    if next_curves and not next_features:
        raise InputError("--next-curves needs --next-features.")
    asked = parse_budgets(budgets)
    options = read_options(columns, date_order, decimal)
    training, testing, how = evaluation.hold_out(
        features, curves, next_features, next_curves, options
    )
    result = evaluation.evaluate(training, testing, asked)
    summary = (
        f"Trained on {result.trained_on:,} campaigns "
        f"and tested on {result.tested_on:,}: {how}."
    )
    if out:
        _save_evaluation(result, summary, out)
    _print_evaluation(result, summary, as_json)


def _save_evaluation(result: Evaluation, summary: str, out: Path) -> None:
    with replacing(out) as draft:
        draft.mkdir()
        write_table(result.scores, draft / "scores.csv")
        write_table(result.importance, draft / "importance.csv")
        (draft / "report.html").write_text(
            evaluation_page(result, summary), encoding="utf-8"
        )


def _print_evaluation(result: Evaluation, summary: str, as_json: bool) -> None:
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
