"""The state of a whole installation, as `status` and the dashboard show it. Light to import."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from autobid.core.base.instants import to_us
from autobid.errors import Unavailable
from autobid.operations.switches import SwitchEntry, as_entries
from autobid.service.ports.history import (
    AlertSpell,
    Decision,
    History,
    ShardStatus,
    Vitals,
)
from autobid.service.runtime.switch_log import SwitchLog, ThrownSwitches
from autobid.service.settings.schema import Settings

NEEDED_ROLES = ("intake", "controller", "index-writer", "history-writer")

_MOST_OFF_PLAN = 10
_MOST_ALERTS = 200
_LOG_SECONDS = 10


@dataclass(frozen=True)
class Money:
    """Sums over the current periods of the campaigns in one currency."""

    currency: str
    campaigns: int
    budget_micros: int
    planned_micros: int
    spent_micros: int


@dataclass
class Health:
    healthy: bool = False
    problems: list[str] = field(default_factory=list)  # with the service itself
    alerts: list[AlertSpell] = field(default_factory=list)
    switches: list[SwitchEntry] = field(default_factory=list)
    last_tick: datetime | None = None
    campaigns: int = 0
    serving: int = 0
    live: int = 0
    changed: int = 0
    feed_lag_seconds: float | None = None  # from the newest event to the last tick
    lag_records: dict[str, int] = field(default_factory=dict)
    index_backlog: int = 0
    propagation_seconds: float | None = None
    money: list[Money] = field(default_factory=list)
    reasons: dict[str, int] = field(default_factory=dict)
    off_plan: list[Decision] = field(default_factory=list)
    processes: list[Vitals] = field(default_factory=list)


async def read_switches(switch_log: SwitchLog) -> ThrownSwitches | None:
    """None if the log cannot be read now, so that the rest can still be shown."""
    try:
        async with asyncio.timeout(_LOG_SECONDS):
            return await switch_log.read()
    except (Unavailable, TimeoutError):
        return None


def assess(
    settings: Settings, history: History, switches: ThrownSwitches | None
) -> Health:
    """Takes the same time for any size of fleet. A server that is down is a finding, not an error."""
    health = Health(switches=as_entries(switches.in_force if switches else []))
    if switches is None:
        health.problems.append(
            "The switch topic cannot be read, so switches are not shown."
        )
    try:
        _add_processes(
            health, [vitals for vitals in history.vitals() if vitals.is_fresh]
        )
        _add_shards(health, history.shards(), settings)
        health.alerts = [
            alert for alert in history.alerts(_MOST_ALERTS) if alert.until is None
        ]
        gap = history.position().gap
        if (
            gap
            and health.last_tick
            and (health.last_tick - gap).days < settings.history.keep_bids_days
        ):
            health.problems.append(gap_warning(gap))
    except Unavailable as error:
        health.problems.append(str(error))
    health.healthy = not (health.problems or health.alerts)
    return health


def gap_warning(gap: datetime) -> str:
    return f"Reports before {gap:%Y-%m-%d %H:%M} UTC expired unread: the ledger and bid history lack some."


def _add_processes(health: Health, processes: list[Vitals]) -> None:
    health.processes = processes
    running = {role for process in processes for role in process.roles}
    if not running:
        health.problems.append("autobid is not running.")
    elif missing := [role for role in NEEDED_ROLES if role not in running]:
        health.problems.append(f"No process runs: {', '.join(missing)}.")
    for process in processes:
        for role, count in process.recent_errors.items():
            health.problems.append(
                f"{role} on {process.name} has just failed {count} times. See its log."
            )
        for shard in process.lost_shards:
            health.problems.append(
                f"Shard {shard} has lost its state and sends no bids. See `autobid recover`."
            )
        for role, lag in process.lag_records.items():
            health.lag_records[role] = health.lag_records.get(role, 0) + lag
    health.index_backlog = sum(process.index_backlog for process in processes)
    delays = [process.propagation_seconds for process in processes]
    health.propagation_seconds = max(
        (delay for delay in delays if delay is not None), default=None
    )


def _add_shards(
    health: Health, shards: Sequence[ShardStatus], settings: Settings
) -> None:
    statuses = [shard.status for shard in shards]
    health.last_tick = max((shard.time for shard in shards), default=None)
    for name in ("campaigns", "serving", "live", "changed"):
        setattr(health, name, sum(getattr(status, name) for status in statuses))
    health.reasons = dict(
        sum((Counter(status.reasons) for status in statuses), Counter()).most_common()
    )
    health.money = _money(shards)
    furthest = sorted(
        (one for shard in shards for one in shard.off_plan),
        key=lambda one: -abs(one.off_plan),
    )
    health.off_plan = furthest[:_MOST_OFF_PLAN]
    newest = [
        status.newest_event_us
        for status in statuses
        if status.newest_event_us is not None
    ]
    if newest and health.last_tick:
        health.feed_lag_seconds = max(0, to_us(health.last_tick) - max(newest)) / 1e6
    if health.processes:
        now = max(process.clock for process in health.processes)
        patience = timedelta(
            seconds=2 * settings.controller.tick_seconds
            + settings.controller.grace_seconds
        )
        for shard in (shard for shard in shards if now - shard.time > patience):
            health.problems.append(
                f"Shard {shard.shard} has not ticked since {shard.time:%Y-%m-%d %H:%M} UTC."
            )


def _money(shards: Sequence[ShardStatus]) -> list[Money]:
    sums: dict[str, Counter[str]] = {}
    names = ("campaigns", "budget_micros", "planned_micros", "spent_micros")
    for totals in (totals for shard in shards for totals in shard.status.totals):
        sums.setdefault(totals.currency, Counter()).update(
            {name: getattr(totals, name) for name in names}
        )
    return sorted(
        (Money(currency, **sums[currency]) for currency in sums),
        key=lambda money: -money.campaigns,
    )
