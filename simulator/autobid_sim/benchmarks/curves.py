"""Time and memory of `autobid curves` as the log grows, against a hand-written polars query."""

import argparse
import sys
import tempfile
from pathlib import Path

from autobid import tables
from autobid_sim.auction_log import AuctionLog
from autobid_sim.benchmarks.processes import AUTOBID, Usage, measure

# The plain sums by campaign and price, with no checks, weights, borrowing or traffic shape. It is
# told the time format, which makes it several times faster.
_QUERY = """
import sys, polars as pl
c, path = pl.col, sys.argv[1]
time = c.time.str.to_datetime("%Y-%m-%dT%H:%M:%S.%3fZ", strict=False, cache=False)
log = pl.scan_parquet(path) if path.endswith("parquet") else pl.scan_csv(path).with_columns(time)
sums = log.group_by("campaign_id", bin=(c.price.log10() * 20).ceil()).agg(
    impressions=pl.len(), clicks=c.pctr.sum(), spend=(c.pctr * c.price).sum(),
    first=c.time.min(), last=c.time.max(),
).collect(engine="streaming").sort("campaign_id", "bin")
running = c("impressions", "clicks", "spend").cum_sum().over("campaign_id")
curves = sums.select("campaign_id", "bin", running)
curves.write_csv(sys.argv[2])
"""


def _times(usage: Usage) -> str:
    return f"{usage.seconds:.1f} s ({usage.cpu_seconds:.1f} s of CPU)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=float, nargs="+", default=[10, 100])
    parser.add_argument("--campaigns", type=int, default=10_000)
    parser.add_argument("--format", choices=["csv", "csv.gz", "parquet"], default="csv")
    parser.add_argument("--won-only", action="store_true")
    parser.add_argument(
        "--keep", type=Path, help="a folder in which to keep the logs for the next run"
    )
    arguments = parser.parse_args()
    print(
        "| Auctions | File | `autobid curves` | CPU a million | Peak memory | Polars query |"
    )
    print("| --- | --- | --- | --- | --- | --- |")
    for millions in arguments.millions:
        log = AuctionLog(
            int(millions * 1e6), arguments.campaigns, won_only=arguments.won_only
        )
        with tempfile.TemporaryDirectory() as folder:
            fleet = Path(folder, "fleet.csv")
            out = Path(folder, "out.csv")
            kind = "wins" if log.won_only else "all"
            name = f"{kind}-{log.auctions}-{log.campaigns}.{arguments.format}"
            if not (path := Path(arguments.keep or folder, name)).exists():
                log.write(path)
            tables.write_table(log.campaign_table(), fleet)
            options: list[str | Path] = ["--campaigns", fleet, "--out", out]
            ours = measure([*AUTOBID, "curves", path, *options])
            query = measure([sys.executable, "-c", _QUERY, path, out])
            print(
                f"| {millions:g} million | {path.stat().st_size / 1e9:.1f} GB | {_times(ours)} "
                f"| {ours.cpu_seconds / millions:.2f} s | {ours.peak_megabytes:,.0f} MB "
                f"| {_times(query)} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
