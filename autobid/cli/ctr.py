"""`autobid ctr`: train the click model, and predict with it."""

import sys
from pathlib import Path
from typing import Annotated

import polars as pl
import typer

from autobid.cli.options import Columns, DecimalMark, Json, read_options
from autobid.cli.printing import print_json, print_result
from autobid.errors import InputError
from autobid.models import ctr
from autobid.models.ctr import ClickModel, Training, TrainingProgress
from autobid.tables import TableWriter, require_apart

Log = Annotated[
    Path, typer.Argument(metavar="TABLE", help="One row for each impression.")
]
Label = Annotated[
    str,
    typer.Option(metavar="COLUMN", help="The column that is 1 for a click, else 0."),
]
Weight = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The column of row weights.")
]
Kept = Annotated[
    float | None,
    typer.Option(help="The share of non-clicks that this log kept, as in 0.1."),
]


def train(
    table: Log,
    label: Label,
    model: Annotated[Path, typer.Option(help="Where to save the model.")],
    start: Annotated[
        Path | None, typer.Option("--from", help="Go on from this saved model.")
    ] = None,
    weight: Weight = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Not a feature. Can be repeated."),
    ] = None,
    categorical: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Its numbers are codes. Can be repeated."),
    ] = None,
    cross: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A:B", help="Learn these columns' pairs. Can be repeated."
        ),
    ] = None,
    non_click_rate: Kept = None,
    click_weight: Annotated[
        float | None, typer.Option(help="Count a click as this many rows.")
    ] = None,
    learning_rate: Annotated[
        float | None, typer.Option(help="By default, tried on the first rows.")
    ] = None,
    bits: Annotated[
        int | None, typer.Option(help="Hash into 2^bits slots; 22 by default.")
    ] = None,
    columns: Columns = None,
    decimal: DecimalMark = None,
    as_json: Json = False,
) -> None:
    require_apart([model], [table])
    settings = ctr.Settings(
        weight=weight,
        ignore=ignore or (),
        categorical=categorical or (),
        crosses=[_pair(text) for text in cross or ()],
        bits=bits,
        learning_rate=learning_rate,
        non_click_rate=non_click_rate,
        click_weight=click_weight,
    )
    saved = ctr.ClickModel.load(start) if start else None
    options = read_options(columns, None, decimal)
    training = ctr.train(
        table, label, settings, start=saved, options=options, report=_LossReport()
    )
    training.model.save(model)
    _print_training(training, model, as_json=as_json)


def predict(
    table: Log,
    model: Annotated[Path, typer.Option(help="A model from `autobid ctr train`.")],
    out: Annotated[Path, typer.Option(help="The table to write: one column, pctr.")],
    columns: Columns = None,
    decimal: DecimalMark = None,
    as_json: Json = False,
) -> None:
    require_apart([out], [table, model])
    loaded = ClickModel.load(model)
    rows = 0
    with TableWriter(out) as writer:
        writer.write(pl.DataFrame(schema={"pctr": pl.Float64}))
        for batch in loaded.predict_batches(
            table, read_options(columns, None, decimal)
        ):
            writer.write(pl.DataFrame({"pctr": batch}))
            rows += len(batch)
    print_result(
        {"rows": rows, "out": str(out)},
        f"Wrote {rows:,} predictions to {out}.",
        as_json,
    )


class _LossReport:
    """Prints the progressive loss each time the number of rows has doubled."""

    def __init__(self) -> None:
        self._next_rows = 0

    def __call__(self, progress: TrainingProgress) -> None:
        if progress.rows >= self._next_rows:
            print(
                f"{progress.rows:>14,} rows, progressive log loss {progress.log_loss:.5g}",
                file=sys.stderr,
            )
            self._next_rows = 2 * progress.rows


def _pair(text: str) -> tuple[str, str]:
    first, _, second = text.partition(":")
    if not first or not second:
        raise InputError(
            f"--cross {text!r} needs two columns, as in --cross domain:creative."
        )
    return first, second


def _print_training(training: Training, path: Path, *, as_json: bool) -> None:
    header = training.model.header
    progress = training.progress
    amounts = [column.name for column in header.columns if column.knots]
    if as_json:
        summary = {
            "model": str(path),
            "rows": progress.rows,
            "clicks": progress.clicks,
            "progressive_log_loss": progress.log_loss,
            "learning_rate": header.learning_rate,
            "non_click_rate": header.non_click_rate,
            "features": training.model.columns,
            "amounts": amounts,
        }
        print_json(summary)
        return
    print(
        f"Learned from {progress.rows:,} rows with {progress.clicks:,} clicks, and saved {path}."
    )
    print(
        f"Progressive log loss {progress.log_loss:.5g}, "
        f"at a learning rate of {header.learning_rate:g}."
    )
    print(
        f"Features: {len(header.columns)}. Also read as amounts: {', '.join(amounts) or 'none'}."
    )
    if header.non_click_rate != 1:
        print(
            f"Corrected for a log that kept {100 * header.non_click_rate:g}% of its non-clicks."
        )
