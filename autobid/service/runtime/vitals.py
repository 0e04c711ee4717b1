"""Each process leaves its vital signs in the history, so that `status` sees them all from anywhere."""

import asyncio
import os
import socket
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime

from prometheus_client.metrics import MetricWrapperBase

from autobid.core.base.instants import from_us
from autobid.errors import Unavailable
from autobid.service.ports.history import History, Vitals
from autobid.service.runtime import metrics
from autobid.service.runtime.context import Context

_EVERY_SECONDS = 3
_RECENT_BEATS = 10


async def report_vitals(
    context: Context, history: History, roles: tuple[str, ...]
) -> None:
    name = f"{socket.gethostname()}:{os.getpid()}"
    metrics.TICK_INTERVAL.set(context.settings.controller.tick_seconds)
    for role in roles:
        metrics.ROLE.labels(role).set(1)
    errors = deque([_samples(metrics.ERRORS, "_total")], _RECENT_BEATS)
    propagation = _RecentMean(metrics.PROPAGATION_SECONDS)
    try:
        while True:
            errors.append(_samples(metrics.ERRORS, "_total"))
            recent = {
                role: int(count - errors[0].get(role, 0))
                for role, count in errors[-1].items()
            }
            vitals = Vitals(
                name=name,
                roles=roles,
                time=datetime.now(UTC),
                clock=from_us(context.clock.now_us()),
                lag_records={
                    role: int(lag)
                    for role, lag in _samples(metrics.LAG_RECORDS).items()
                },
                recent_errors={role: count for role, count in recent.items() if count},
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
    raised = (
        sample
        for family in metrics.ALERT.collect()
        for sample in family.samples
        if sample.value
    )
    return [
        int(sample.labels["shard"])
        for sample in raised
        if sample.labels["kind"] == "state_lost"
    ]


def _samples(metric: MetricWrapperBase, suffix: str = "") -> dict[str, float]:
    """A metric's values by its one label, or under "" if it has none."""
    return {
        "".join(sample.labels.values()): sample.value
        for family in metric.collect()
        for sample in family.samples
        if sample.name == family.name + suffix
    }


class _RecentMean:
    """The mean of what a histogram saw between the last two readings that differed."""

    def __init__(self, histogram: MetricWrapperBase) -> None:
        self._histogram = histogram
        self._total = self._count = 0.0
        self._mean: float | None = None

    def read(self) -> float | None:
        total, count = (
            _samples(self._histogram, suffix)[""] for suffix in ("_sum", "_count")
        )
        if count > self._count:
            self._mean = (total - self._total) / (count - self._count)
            self._total, self._count = total, count
        return self._mean
