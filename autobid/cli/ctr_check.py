"""`autobid ctr check`: how good and how well calibrated predictions are."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from autobid.cli.ctr import Kept, Label, Log, Weight
from autobid.cli.options import Columns, DecimalMark, Json, read_options
from autobid.cli.printing import print_json
from autobid.errors import InputError
from autobid.models import ctr
from autobid.reports import calibration
from autobid.tables import replacing


def check(
    table: Log,
    label: Label,
    model: Annotated[Path | None, typer.Option(help="The model to check.")] = None,
    predictions: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="Check this column of probabilities instead."
        ),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Write the calibration plot: .html or .svg.")
    ] = None,
    weight: Weight = None,
    non_click_rate: Kept = None,
    error_rate: Annotated[
        float, typer.Option(help="How often true probabilities may fail.")
    ] = 0.05,
    columns: Columns = None,
    decimal: DecimalMark = None,
    as_json: Json = False,
) -> None:
    if bool(model) == bool(predictions):
        raise InputError("Give one of --model PATH and --predictions COLUMN.")
    if plot and plot.suffix not in (".html", ".svg"):
        raise InputError(f"cannot tell a format from {plot}. End it in .html or .svg.")
    result = ctr.check(
        table,
        label,
        ctr.ClickModel.load(model) if model else str(predictions),
        weight=weight,
        non_click_rate=1.0 if non_click_rate is None else non_click_rate,
        error_rate=error_rate,
        options=read_options(columns, None, decimal),
    )
    if plot:
        draw = (
            calibration.calibration_chart
            if plot.suffix == ".svg"
            else calibration.calibration_page
        )
        with replacing(plot) as draft:
            draft.write_text(draw(result), encoding="utf-8")
    if as_json:
        print_json(asdict(result) | {"verdict": result.verdict})
    else:
        print(
            *(
                f"{name:<24}{text}"
                for name, text in calibration.figures(result).items()
            ),
            sep="\n",
        )
        print(f"\n{result.verdict}")
