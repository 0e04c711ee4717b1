"""Time and memory of `autobid replay` as the log grows, against reading it and plain Python.

The log is simulated. It has the same auctions a day at every size, so ticks grow with it too.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from autobid import tables
from autobid_sim.auction_log import AuctionLog
from autobid_sim.benchmarks.processes import AUTOBID, measure

_DAYS_PER_MILLION = 0.28
_PLAIN_MOST_MILLIONS = 10

_READ_ONLY = """
import sys
from autobid.tables import scan_auctions
for batch in scan_auctions(sys.argv[1]):
    pass
"""

# A loop over rows with a simple-pid controller for each campaign. It checks no input, and has no
# periods, no hindsight and no report.
_PLAIN = """
import csv, math, sys
from datetime import datetime
from simple_pid import PID
seconds = lambda text: datetime.fromisoformat(text).timestamp()
rows = list(csv.DictReader(open(sys.argv[2])))
start, end = seconds(rows[0]["start"]), seconds(rows[0]["end"])
fleet = {row["campaign_id"]: [float(row["initial_bid"]), 0.0, 0.0, float(row["budget"]) or 0.01,
    float(row["initial_bid"]), PID(5, 1, sample_time=None, output_limits=(-3, 3))] for row in rows}
log, out, tick = csv.reader(open(sys.argv[1])), csv.writer(open(sys.argv[3], "w")), start
next(log)
for time, name, pctr, price, clicked in log:
    while seconds(time) >= tick:
        for key, one in fleet.items():
            ahead = one[1] / one[3] - (tick - start) / (end - start)
            bid = one[4] * math.exp(one[5](ahead, dt=0.25))
            if abs(bid - one[0]) > 0.02 * bid:
                one[0] = bid
                out.writerow((tick, key, bid))
        tick += 900
    one, price = fleet[name], float(price)
    if price <= one[0] and one[1] + price <= one[3]:
        one[1] += price * int(clicked)
        one[2] += float(pctr)
"""


def _row(millions: float, campaigns: int, folder: Path) -> str:
    log = AuctionLog(int(millions * 1e6), campaigns, days=millions * _DAYS_PER_MILLION)
    path = folder / "log.csv"
    fleet = folder / "fleet.csv"
    log.write(path)
    tables.write_table(log.campaign_table(), fleet)
    arguments: list[str | Path] = [
        "--auctions",
        path,
        "--campaigns",
        fleet,
        "--out",
        folder / "out",
    ]
    ours = measure([*AUTOBID, "replay", *arguments])
    reading = measure([sys.executable, "-c", _READ_ONLY, path])
    plain = "not run"
    if millions <= _PLAIN_MOST_MILLIONS:
        usage = measure(
            [sys.executable, "-c", _PLAIN, path, fleet, folder / "plain.csv"]
        )
        plain = f"{usage.seconds:.1f} s"
    return (
        f"| {millions:g} million | {log.days:g} "
        f"| {ours.seconds:.1f} s | {ours.seconds / millions:.2f} s "
        f"| {ours.peak_megabytes:,.0f} MB | {reading.seconds:.1f} s | {plain} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=float, nargs="+", default=[10, 100])
    parser.add_argument("--campaigns", type=int, default=10_000)
    arguments = parser.parse_args()
    print(
        "| Auctions | Days | `autobid replay` | Per million | Peak memory "
        "| Reading alone | Plain Python |"
    )
    print("| --- " * 7 + "|")
    for millions in arguments.millions:
        with tempfile.TemporaryDirectory() as folder:
            print(_row(millions, arguments.campaigns, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
