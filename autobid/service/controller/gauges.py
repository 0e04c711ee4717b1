"""A shard's metrics and log lines."""

import structlog
from prometheus_client import Gauge

from autobid.core.base.instants import SECOND_US
from autobid.core.base.money import MICROS
from autobid.service.formats.reports import ActiveAlert, ServiceAlert, TickStatus
from autobid.service.runtime import metrics

_BY_SHARD = (
    metrics.LAST_TICK,
    metrics.LAST_CHECKPOINT,
    metrics.CAMPAIGNS,
    metrics.FEED_LAG_SECONDS,
)
_log = structlog.get_logger()


def warn(alert: ActiveAlert) -> None:
    _log.warning(
        alert.message,
        alert=alert.kind,
        campaigns=alert.campaigns,
        examples=list(alert.examples),
    )


class Gauges:
    """One shard's metrics, and a log line when an alert starts or ends."""

    def __init__(self, shard: int) -> None:
        self._shard = shard
        self._active_kinds: set[str] = set()
        self._shown_kinds: set[str] = set()
        self._shown_labels: dict[Gauge, set[str]] = {}

    def show_tick(self, tick_us: int, status: TickStatus) -> None:
        _log.info(
            "tick",
            campaigns=status.campaigns,
            live=status.live,
            changed=status.changed,
            events=status.events,
        )
        metrics.LAST_TICK.labels(self._shard).set(tick_us / SECOND_US)
        metrics.CAMPAIGNS.labels(self._shard).set(status.campaigns)
        if status.newest_event_us is not None:
            lag_us = max(tick_us - status.newest_event_us, 0)
            metrics.FEED_LAG_SECONDS.labels(self._shard).set(lag_us / SECOND_US)
        delays = {kind: us / SECOND_US for kind, us in status.charge_delays_us.items()}
        self._show_only(metrics.CHARGE_DELAY_SECONDS, delays)
        in_flight = {it.currency: it.in_flight_micros / MICROS for it in status.totals}
        self._show_only(metrics.SPEND_IN_FLIGHT, in_flight)
        self.show_alerts(status.alerts)

    def show_warning(self, alert: ActiveAlert) -> None:
        warn(alert)
        # Other alerts wait for the next tick. This one may be about a tick that never ends.
        if alert.kind == ServiceAlert.RECORD_SET_ASIDE:
            self._shown_kinds.add(alert.kind)
            metrics.ALERT.labels(self._shard, alert.kind).set(1)

    def show_alerts(self, alerts: list[ActiveAlert]) -> None:
        active = {alert.kind for alert in alerts}
        for alert in alerts:
            if alert.kind not in self._active_kinds:
                warn(alert)
        for kind in self._active_kinds - active:
            _log.info("an alert ended", alert=kind)
        self._active_kinds = active
        self._shown_kinds |= active
        for kind in self._shown_kinds:
            metrics.ALERT.labels(self._shard, kind).set(kind in active)

    def remove(self) -> None:
        for gauge in _BY_SHARD:
            gauge.remove(self._shard)
        for kind in self._shown_kinds:
            metrics.ALERT.remove(self._shard, kind)
        for gauge in self._shown_labels:
            self._show_only(gauge, {})

    def _show_only(self, gauge: Gauge, by_label: dict[str, float]) -> None:
        for label in self._shown_labels.get(gauge, set()) - by_label.keys():
            gauge.remove(self._shard, label)
        for label, value in by_label.items():
            gauge.labels(self._shard, label).set(value)
        self._shown_labels[gauge] = set(by_label)
