"""How often `ctr check` fails true, doubled and shuffled probabilities, on simulated clicks."""

import argparse

import numpy as np
import polars as pl

from autobid.models import ctr


def _failures(seed: int, rows: int, log_odds: float) -> list[bool]:
    random = np.random.default_rng(seed)
    truth = np.minimum(1 / (1 + np.exp(-random.normal(log_odds, 1, rows))), 0.5)
    clicks = random.random(rows) < truth
    return [
        not ctr.check(
            pl.DataFrame({"click": clicks, "pctr": predictions}), "click", "pctr"
        ).calibrated
        for predictions in (truth, 2 * truth, random.permutation(truth))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=500)
    seeds = range(parser.parse_args().logs)
    print("| Logs of 10,000 rows | True | Doubled | Shuffled |\n" + "| --- " * 4 + "|")
    for name, log_odds in (("about 40 clicks", -6.0), ("about 700 clicks", -3.0)):
        rates = np.mean([_failures(seed, 10_000, log_odds) for seed in seeds], axis=0)
        print(f"| {name} | " + " | ".join(f"{rate:.1%}" for rate in rates) + " |")


if __name__ == "__main__":
    main()
