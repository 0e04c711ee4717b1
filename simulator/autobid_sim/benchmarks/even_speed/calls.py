"""Times one group of Python calls on the working folder's inputs, without the imports.

Each group imports its own model, so that its peak memory holds no other.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path

import polars as pl

from autobid import Pacer, tables

Timed = Iterator[tuple[str, float]]
_TICKS = 16


def _seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def _pacer() -> Timed:
    events = pl.read_csv("events.csv", try_parse_dates=True)
    start = events["time"][0].replace(minute=0, second=0, microsecond=0)
    started = time.perf_counter()
    pacer = Pacer("campaigns.csv", "curves.csv")
    yield "Pacer from files", time.perf_counter() - started
    pacer.tick(start)
    yield "Pacer.observe, all events", _seconds(partial(pacer.observe, events))
    yield "Pacer.pending", _seconds(pacer.pending)
    ticks = [
        partial(pacer.tick, start + timedelta(minutes=15 * (1 + number)))
        for number in range(_TICKS)
    ]
    yield "Pacer.tick", statistics.median(map(_seconds, ticks))
    yield (
        "Pacer.observe, one event",
        _seconds(partial(pacer.observe, events[-1].with_columns(event_id=-1))),
    )
    edited = pl.read_csv("campaigns.csv", n_rows=1).with_columns(pl.col("budget") * 2)
    yield "Pacer.update, one campaign", _seconds(partial(pacer.update, edited))
    yield "Pacer.explain", _seconds(pacer.explain)


def _curves() -> Timed:
    from autobid.models.curves import CurveBuilder

    def build() -> None:
        builder = CurveBuilder(tables.read_campaigns("campaigns.csv"))
        for batch in tables.scan_auctions("auctions.csv"):
            builder.add(batch)
        builder.curves()

    yield "curves", _seconds(build)


def _ctr() -> Timed:
    from autobid.models import ctr

    model = ctr.ClickModel.load("click.model")
    clicks = pl.read_csv("clicks.csv")
    ctr.train(clicks[:1000], "click")  # loads the compiled code
    one = partial(model.predict_one, json.loads(Path("impression.json").read_text()))
    yield "ctr predict, one", statistics.median(_seconds(one) for _ in range(200))
    yield "ctr predict", _seconds(partial(model.predict, clicks))
    yield "ctr check", _seconds(partial(ctr.check, clicks, "click", model))
    yield "ctr train", _seconds(partial(ctr.train, clicks, "click"))


def _forecast() -> Timed:
    from autobid.models.forecast import Forecaster, build_features

    logs = ("market-auctions.parquet", "market-campaigns.parquet", "businesses.parquet")
    model = Forecaster.load("forecast.model")
    yield "forecast features", _seconds(lambda: build_features(*logs))
    yield (
        "forecast predict",
        _seconds(partial(model.predict, "features.parquet", [300, 450, 750])),
    )
    yield (
        "forecast first curves",
        _seconds(partial(model.bootstrap, logs[1], "features.parquet")),
    )
    yield (
        "forecast train",
        _seconds(
            partial(Forecaster.train, "features.parquet", "market-curves.parquet")
        ),
    )


if __name__ == "__main__":
    group = {"pacer": _pacer, "curves": _curves, "ctr": _ctr, "forecast": _forecast}[
        sys.argv[1]
    ]
    Path(sys.argv[2]).write_text(json.dumps(list(group())))
