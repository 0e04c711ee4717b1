"""Each process leaves its vital signs in the history, so that `status` sees all from anywhere."""

import asyncio
import os
import socket
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime

from prometheus_client.metrics import MetricWrapperBase

from autobid.core.base.instants import from_us
from autobid.errors import Unavailable
from autobid.service.formats.reports import ServiceAlert
from autobid.service.ports.history import History, Vitals
from autobid.service.runtime import metrics
from autobid.service.runtime.context import Context

# Often enough for `status` to look live, and seldom enough to cost the database nothing.
_EVERY_SECONDS = 3
# An error counts as recent for so many reports: about half a minute.
_RECENT_BEATS = 10


async def report_vitals(
    context: Context, history: History, roles: tuple[str, ...]
) -> None:
    name = f"{socket.gethostname()}:{os.getpid()}"
    metrics.TICK_INTERVAL.set(context.settings.controller.tick_seconds)
    for role in roles:
        metrics.ROLE.labels(role).set(1)
    errors = _RecentErrors()
    propagation = _RecentMean(metrics.PROPAGATION_SECONDS)
    try:
        while True:
            lags = _samples(metrics.LAG_RECORDS)
            vitals = Vitals(
                name=name,
                roles=roles,
                time=datetime.now(UTC),
                clock=from_us(context.clock.now_us()),
                lag_records={role: int(lag) for role, lag in lags.items()},
                recent_errors=errors.read(),
                lost_shards=_lost_shards(),
                index_backlog=int(_samples(metrics.INDEX_BACKLOG)[""]),
                propagation_seconds=propagation.read(),
            )
            await asyncio.to_thread(history.put_vitals, vitals)
            await asyncio.sleep(_EVERY_SECONDS)
    except asyncio.CancelledError:
        with suppress(Unavailable):
            await asyncio.to_thread(history.drop_vitals, name)
        raise


def _lost_shards() -> list[int]:
    (alerts,) = metrics.ALERT.collect()
    raised = [sample.labels for sample in alerts.samples if sample.value]
    return [
        int(alert["shard"])
        for alert in raised
        if alert["kind"] == ServiceAlert.STATE_LOST
    ]


def _samples(metric: MetricWrapperBase, suffix: str = "") -> dict[str, float]:
    """A metric's values by its one label, or under "" if it has none."""
    (family,) = metric.collect()
    return {
        "".join(sample.labels.values()): sample.value
        for sample in family.samples
        if sample.name == family.name + suffix
    }


class _RecentErrors:
    """How many errors each role has had over the last few readings."""

    def __init__(self) -> None:
        self._totals = deque([_samples(metrics.ERRORS, "_total")], _RECENT_BEATS)

    def read(self) -> dict[str, int]:
        newest = _samples(metrics.ERRORS, "_total")
        self._totals.append(newest)
        oldest = self._totals[0]
        since = {role: total - oldest.get(role, 0) for role, total in newest.items()}
        return {role: int(count) for role, count in since.items() if count}


class _RecentMean:
    """The mean of what a histogram saw between the last two readings that differed."""

    def __init__(self, histogram: MetricWrapperBase) -> None:
        self._histogram = histogram
        self._total = 0.0
        self._count = 0.0
        self._mean: float | None = None

    def read(self) -> float | None:
        total = _samples(self._histogram, "_sum")[""]
        count = _samples(self._histogram, "_count")[""]
        if count > self._count:
            self._mean = (total - self._total) / (count - self._count)
            self._total = total
            self._count = count
        return self._mean
