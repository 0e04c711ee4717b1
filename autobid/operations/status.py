"""The state of a whole installation, as `status` and the dashboard show it. Light to import."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from autobid.core.base.instants import SECOND_US, to_us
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

# Unless some process runs each of these, bids or their history stand still.
NEEDED_ROLES = ("intake", "controller", "index-writer", "history-writer")

# As many campaigns as fit on a screen with the rest.
_MOST_OFF_PLAN = 10
# Bounds the query. The history gives active alerts first, so ended ones are left out first.
_MOST_ALERTS = 200
# Long enough to connect to a broker, and short enough for a person to wait.
_LOG_SECONDS = 10
# A shard is late once it has missed a whole tick, not while the next one is being decided.
_LATE_AFTER_TICKS = 2


@dataclass(frozen=True)
class Money:
    """Sums over the current periods of the campaigns in one currency."""

    currency: str
    campaigns: int
    budget_micros: int
    planned_micros: int
    spent_micros: int
    in_flight_micros: int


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
    # By billing: the median, in the shard where it is longest.
    charge_delay_seconds: dict[str, float] = field(default_factory=dict)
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
    """Takes the same time for any fleet. A server that is down is a finding, not an error."""
    health = Health()
    if switches is None:
        problem = "The switch topic cannot be read, so switches are not shown."
        health.problems.append(problem)
    else:
        health.switches = as_entries(switches.in_force)
    try:
        _add_history(health, history, settings)
    except Unavailable as error:
        health.problems.append(str(error))
    health.healthy = not (health.problems or health.alerts)
    return health


def gap_warning(gap: datetime) -> str:
    return (
        f"Reports before {gap:%Y-%m-%d %H:%M} UTC expired unread: "
        "the ledger and bid history lack some."
    )


def _add_history(health: Health, history: History, settings: Settings) -> None:
    """Fills in `health` query by query, so that a failure keeps what came before it."""
    running = [process for process in history.vitals() if process.is_fresh]
    _add_processes(health, running)
    health.problems += _process_problems(running)

    shards = history.shards()
    _add_shards(health, shards)
    health.problems += _late_shards(shards, running, settings)

    alerts = history.alerts(_MOST_ALERTS)
    health.alerts = [alert for alert in alerts if alert.until is None]

    gap = history.position().gap
    if gap and health.last_tick:
        age = health.last_tick - gap
        if age.days < settings.history.keep_bids_days:
            health.problems.append(gap_warning(gap))


def _add_processes(health: Health, processes: list[Vitals]) -> None:
    health.processes = processes
    delays = []
    for process in processes:
        health.index_backlog += process.index_backlog
        for role, lag in process.lag_records.items():
            health.lag_records[role] = health.lag_records.get(role, 0) + lag
        if process.propagation_seconds is not None:
            delays.append(process.propagation_seconds)
    health.propagation_seconds = max(delays, default=None)


def _process_problems(processes: Sequence[Vitals]) -> list[str]:
    problems = []
    roles: set[str] = set()
    for process in processes:
        roles.update(process.roles)
    missing = [role for role in NEEDED_ROLES if role not in roles]
    if not roles:
        problems.append("autobid is not running.")
    elif missing:
        problems.append(f"No process runs: {', '.join(missing)}.")
    for process in processes:
        for role, count in process.recent_errors.items():
            problems.append(
                f"{role} on {process.name} has just failed {count} times. See its log."
            )
        for shard in process.lost_shards:
            problems.append(
                f"Shard {shard} has lost its state and sends no bids. See `autobid recover`."
            )
    return problems


def _add_shards(health: Health, shards: Sequence[ShardStatus]) -> None:
    reasons: Counter[str] = Counter()
    off_plan = []
    newest_events_us = []
    for shard in shards:
        status = shard.status
        health.campaigns += status.campaigns
        health.serving += status.serving
        health.live += status.live
        health.changed += status.changed
        reasons += Counter(status.reasons)
        off_plan += shard.off_plan
        if status.newest_event_us is not None:
            newest_events_us.append(status.newest_event_us)
    off_plan.sort(key=lambda decision: -abs(decision.off_plan))
    health.off_plan = off_plan[:_MOST_OFF_PLAN]
    health.reasons = dict(reasons.most_common())
    health.money = _money(shards)
    health.charge_delay_seconds = _charge_delays(shards)
    health.last_tick = max((shard.time for shard in shards), default=None)
    if newest_events_us and health.last_tick:
        lag_us = to_us(health.last_tick) - max(newest_events_us)
        health.feed_lag_seconds = max(0, lag_us) / SECOND_US


def _late_shards(
    shards: Sequence[ShardStatus], processes: Sequence[Vitals], settings: Settings
) -> list[str]:
    if not processes:
        return []
    now = max(process.clock for process in processes)
    ticks_seconds = _LATE_AFTER_TICKS * settings.controller.tick_seconds
    patience = timedelta(seconds=ticks_seconds + settings.controller.grace_seconds)
    return [
        f"Shard {shard.shard} has not ticked since {shard.time:%Y-%m-%d %H:%M} UTC."
        for shard in shards
        if now - shard.time > patience
    ]


def _charge_delays(shards: Sequence[ShardStatus]) -> dict[str, float]:
    longest: dict[str, float] = {}
    for shard in shards:
        for billing, delay_us in shard.status.charge_delays_us.items():
            longest[billing] = max(longest.get(billing, 0.0), delay_us / SECOND_US)
    return dict(sorted(longest.items()))


def _money(shards: Sequence[ShardStatus]) -> list[Money]:
    """The currency with the most campaigns comes first."""
    sums_by_currency: dict[str, Counter[str]] = defaultdict(Counter)
    for shard in shards:
        for totals in shard.status.totals:
            sums_by_currency[totals.currency].update(
                campaigns=totals.campaigns,
                budget_micros=totals.budget_micros,
                planned_micros=totals.planned_micros,
                spent_micros=totals.spent_micros,
                in_flight_micros=totals.in_flight_micros,
            )
    money = [Money(currency, **sums) for currency, sums in sums_by_currency.items()]
    return sorted(money, key=lambda sums: -sums.campaigns)
