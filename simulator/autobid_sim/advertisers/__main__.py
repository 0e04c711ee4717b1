"""Write a small simulated marketplace in the public formats, to try `autobid forecast` on."""

import argparse
from pathlib import Path

from autobid.tables import write_table
from autobid_sim.advertisers.market import LOCAL, simulate_market


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--advertisers", type=int, default=400, help="new ones in each of three months"
    )
    arguments = parser.parse_args()
    market = simulate_market(LOCAL, arguments.advertisers, seed=0)
    tables = {
        "auctions": market.auctions(),
        "campaigns": market.campaigns(),
        "businesses": market.businesses,
        "category-tree": market.category_tree,
        "curves": market.curves(),
    }
    for name, table in tables.items():
        write_table(table, arguments.folder / f"{name}.csv")


if __name__ == "__main__":
    main()
