"""How close `autobid curves` comes to the truth, on simulated fleets and on any real log given."""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

from autobid import tables
from autobid.core.base.arrays import Floats
from autobid.models.curves import CurveBuilder
from autobid_sim.auction_log import AuctionLog

_CAMPAIGNS = 2000
_WIN_RATES = (0.1, 0.25, 0.5, 0.75)


def exact_spend(auctions: pl.DataFrame, bids: Floats, days: float) -> Floats:
    """The plain formula: what each bid would have paid for what it wins, scaled to 30 days."""
    price = auctions["price"].to_numpy()
    pctr = auctions["pctr"].to_numpy()
    return np.array(
        [pctr[price <= bid] @ price[price <= bid] * 30 / days for bid in bids]
    )


def spend_at(curve: pl.DataFrame, bids: Floats) -> Floats:
    """Read a curve as the controller does, in logs."""
    spending = curve.filter(pl.col("spend") > 0)
    spend: Floats = np.exp(
        np.interp(np.log(bids), np.log(spending["bid"]), np.log(spending["spend"]))
    )
    return spend


def _built(
    auctions: pl.DataFrame, campaigns: pl.DataFrame | None = None
) -> CurveBuilder:
    builder = CurveBuilder(campaigns, half_life_days=np.inf)
    builder.add(auctions)
    return builder


def _simulated(auctions_each: int, won_only: bool, seed: int) -> str:
    log = AuctionLog(
        auctions_each * _CAMPAIGNS, _CAMPAIGNS, seed=seed, won_only=won_only
    )
    fleet = log.campaign_table()
    auctions = pl.concat(tables.scan_auctions(pl.concat(log.batches())))
    curves = (
        _built(auctions, tables.read_campaigns(fleet))
        .curves()
        .partition_by("campaign_id", as_dict=True)
    )
    own = auctions.partition_by("campaign_id", as_dict=True)
    keys = {
        row: (name,)
        for row, name in enumerate(fleet["campaign_id"])
        if (name,) in curves
    }
    cells = []
    for factor in (0.5, 1, 2):
        bids = fleet["initial_bid"].to_numpy() * factor
        truth = log.true_spend(bids)[list(keys)]
        read = [spend_at(curves[key], bids[[row]]) for row, key in keys.items()]
        summed = [
            exact_spend(own[key], bids[[row]], log.days) for row, key in keys.items()
        ]
        ours = np.concatenate(read) / truth
        plain = np.concatenate(summed) / truth
        cells.append(
            f"{np.median(np.abs(ours - 1)):.0%} ({np.median(np.abs(plain - 1)):.0%})"
        )
    within = np.mean(
        np.abs(np.log(ours)) <= [curves[key]["uncertainty"][0] for key in keys.values()]
    )
    kind = "wins only" if won_only else "whole"
    return f"| {kind} | {auctions_each:,} | {' | '.join(cells)} | {within:.0%} |"


def _real(path: Path) -> None:
    auctions = pl.concat(tables.scan_auctions(path))
    whole = _built(auctions)
    prices = auctions["price"].to_numpy()
    bids = np.quantile(prices, np.linspace(0.05, 0.95, 200))
    error = np.abs(
        spend_at(whole.curves(), bids) / exact_spend(auctions, bids, whole.days()) - 1
    )
    print(
        f"\n{path.name} at 200 bids: median error {np.median(error):.2%}, worst {error.max():.2%}"
    )
    print(
        "\n| Share won | Estimate / truth at the bid | At 1.5 times | At 2 times | At 3 times |"
    )
    print("| --- | --- | --- | --- | --- |")
    for rate in _WIN_RATES:
        bid = float(np.quantile(prices, rate))
        wins = _built(auctions.filter(pl.col("price") <= bid).with_columns(bid=bid))
        bids = bid * np.array([1, 1.5, 2, 3])
        ratios = spend_at(wins.curves(), bids) / exact_spend(
            auctions, bids, whole.days()
        )
        print(f"| {rate:.0%} | {' | '.join(f'{ratio:.2f}' for ratio in ratios)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, help="a whole log of one campaign")
    parser.add_argument("--seed", type=int, default=7)
    arguments = parser.parse_args()
    print("Median error of spend, with the plain formula's in brackets.\n")
    print(
        "| Log | Auctions a campaign | Half the bid | The bid | Twice the bid "
        "| Within `uncertainty` |"
    )
    print("| --- | --- | --- | --- | --- | --- |")
    for won_only in (False, True):
        for auctions_each in (10, 100, 1000):
            print(_simulated(auctions_each, won_only, arguments.seed))
    if arguments.log:
        _real(arguments.log)


if __name__ == "__main__":
    main()
