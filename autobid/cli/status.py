"""`autobid status`."""

import asyncio
from typing import Annotated

import typer

from autobid.cli.options import Config, Json
from autobid.cli.printing import print_columns, print_json, printable
from autobid.cli.switch_list import switch_entries
from autobid.cli.wiring import installation, missing_installation
from autobid.operations import wording
from autobid.operations.status import Health, assess
from autobid.service.settings.loading import load_settings


def status(
    config: Config = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit 1 unless all is well.")
    ] = False,
    as_json: Json = False,
) -> None:
    if problem := missing_installation(load_settings(config)):
        health = Health(problems=[problem])
    else:
        with installation(config) as (settings, history):
            health = assess(settings, history, asyncio.run(switch_entries(settings)))
    (print_json if as_json else _print_health)(health)
    if check and not health.healthy:
        raise typer.Exit(1)


def _print_health(health: Health) -> None:
    print("Healthy" if health.healthy else "NEEDS ATTENTION")
    for problem in health.problems:
        print(printable(f"  problem: {problem}"))
    for alert in health.alerts:
        such = f" {wording.count(alert.campaigns, 'campaign')}: {', '.join(alert.examples)}"
        line = (
            f"  alert {alert.kind} since {wording.when(alert.since)}: {alert.message}"
        )
        print(printable(line + such if alert.examples else line))
    for switch in health.switches:
        print(printable(f"  switch: {switch.in_words}"))
    if health.last_tick or health.processes:
        print()
        print_columns(_figures(health), "<<")
    if health.off_plan:
        print()
        print_columns(_off_plan(health), "<>>>><")


def _figures(health: Health) -> list[tuple[str, str]]:
    behind = ", ".join(
        f"{role} {lag:,}" for role, lag in health.lag_records.items() if lag
    )
    shadow = health.campaigns - health.live
    return [
        (
            "Last tick",
            f"{wording.when(health.last_tick)}, {wording.count(health.changed, 'bid')} changed",
        ),
        (
            "Campaigns",
            f"{health.campaigns:,}: {health.serving:,} serving, {shadow:,} in shadow",
        ),
        *(
            (
                f"Spent, {it.currency}",
                f"{wording.money(it.spent_micros)} of {wording.money(it.budget_micros)}; "
                f"{wording.money(it.in_flight_micros)} more in flight; "
                f"{wording.money(it.planned_micros)} planned by now",
            )
            for it in health.money
        ),
        ("Feed lag", wording.duration(health.feed_lag_seconds)),
        *(
            (f"Delay of charges, {billing}", wording.delay(seconds))
            for billing, seconds in health.charge_delay_seconds.items()
        ),
        ("Records behind", behind or "0"),
        (
            "Propagation",
            f"{wording.duration(health.propagation_seconds)}, {health.index_backlog:,} waiting",
        ),
        *(
            ("Process", f"{process.name}: {', '.join(process.roles)}")
            for process in health.processes
        ),
    ]


def _off_plan(health: Health) -> list[tuple[str, ...]]:
    return [
        ("Most off plan", "Budget", "Spent", "Off by", "Bid", "Reason"),
        *(
            (
                it.campaign_id,
                wording.money(it.budget_micros, it.currency),
                wording.money(it.spent_micros),
                wording.share(it.off_plan, signed=True),
                wording.bid(it.bid_micros),
                it.reason,
            )
            for it in health.off_plan
        ),
    ]
