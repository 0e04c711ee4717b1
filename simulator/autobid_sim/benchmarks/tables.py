"""CPU time to read and check a campaigns table in each form, against only parsing it."""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl

from autobid import tables
from autobid_sim.auction_log import AuctionLog
from autobid_sim.benchmarks.extras import require

_WORKBOOK_ROWS = 100_000


def _seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(2):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def _forms(rows: int, folder: Path) -> dict[str, tuple[Path, Callable[[Path], object]]]:
    fleet = AuctionLog(10_000 * rows, campaigns=rows).campaign_table()
    for name in ("c.csv", "c.csv.gz", "c.jsonl", "c.parquet"):
        tables.write_table(fleet, folder / name)
    local = fleet.with_columns(
        pl.col("start", "end").dt.to_string("%d.%m.%Y"),
        pl.col("budget", "initial_bid")
        .cast(pl.String)
        .str.replace(".", ",", literal=True)
        + " €",
    )
    (folder / "de.csv").write_text(
        "Bericht\n" + local.write_csv(separator=";"), "utf-16"
    )
    typed_csv = partial(pl.read_csv, try_parse_dates=True)
    forms: dict[str, tuple[Path, Callable[[Path], object]]] = {
        "CSV": (folder / "c.csv", typed_csv),
        "Gzipped CSV": (folder / "c.csv.gz", typed_csv),
        "Parquet": (folder / "c.parquet", pl.read_parquet),
        "JSON Lines": (folder / "c.jsonl", pl.read_ndjson),
        "UTF-16, `2,75 €`, `15.03.2027`": (
            folder / "de.csv",
            partial(pl.read_csv, separator=";", skip_lines=1, encoding="utf-16"),
        ),
    }
    if rows <= _WORKBOOK_ROWS:
        require("xlsxwriter")
        fleet.with_columns(pl.col("start", "end").dt.date()).write_excel(
            folder / "c.xlsx"
        )
        forms["xlsx"] = (folder / "c.xlsx", pl.read_excel)
    return forms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 50_000, 500_000])
    sizes = parser.parse_args().rows
    cells: dict[str, list[str]] = {}
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            for form, (path, bare) in _forms(rows, Path(folder)).items():
                ours = _seconds(partial(tables.read_campaigns, path))
                floor = _seconds(partial(bare, path))
                cells.setdefault(form, []).append(
                    f"{ours * 1000:,.0f} ms ({ours / floor:.1f}×)"
                )
    print("| Form | " + " | ".join(f"{rows:,} campaigns" for rows in sizes) + " |")
    print("| --- " * (len(sizes) + 1) + "|")
    for form, line in cells.items():
        print(f"| {form} | {' | '.join(line)} |")


if __name__ == "__main__":
    main()
