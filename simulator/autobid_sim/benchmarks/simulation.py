"""A simulated month against the same loop in plain Python.

    python -m autobid_sim.benchmarks.simulation

Both sides run a market, an event feed with late and repeated events, a ledger and the controller
for every campaign and tick. Times are of this process's CPU, after a warm-up that loads the
compiled draws.
"""

import json
import time
from dataclasses import replace

import typer

from autobid.core.base.instants import QUARTER_HOUR_US
from autobid.core.pacing.strategy import PidStrategy
from autobid_sim.benchmarks.plain_month import run_plain_month
from autobid_sim.market import Marketplace
from autobid_sim.run import run_month
from autobid_sim.scenarios import SCENARIOS, START_US, TICKS, Setup
from autobid_sim.scoring import Score

# Without the troubles that the plain loop does not handle, so that both sides have the same work.
_SCENARIO = replace(
    SCENARIOS["all"], nightly_curves=False, edited_share=0.0, stall_hours=0
)


def main(campaigns: int = 10_000, plain_campaigns: int = 100, size: int = 1) -> None:
    setup = Setup(campaigns, scenario=_SCENARIO, sizes=(size,))
    warm_up = Marketplace(replace(setup, campaigns=10))
    warm_up.step(START_US + QUARTER_HOUR_US, warm_up.books.clicks)

    began = time.process_time()
    score = Score.of(run_month(Marketplace(setup), PidStrategy()))
    ours = campaigns * TICKS / (time.process_time() - began)

    began = time.process_time()
    plain_unspent = run_plain_month(
        Marketplace(replace(setup, campaigns=plain_campaigns))
    )
    plain = plain_campaigns * TICKS / (time.process_time() - began)

    results = {
        "campaign_ticks_per_second": {
            "autobid": round(ours),
            "plain_python": round(plain),
        },
        "ratio": round(ours / plain, 1),
        "unspent": {
            "autobid": round(score.unspent, 4),
            "plain_python": round(plain_unspent, 4),
        },
    }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    typer.run(main)
