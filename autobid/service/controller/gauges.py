"""A shard's metrics and log lines."""

import structlog

from autobid.service.formats.reports import ActiveAlert, TickStatus
from autobid.service.runtime import metrics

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

    def __init__(self, number: int) -> None:
        self._number = number
        self._alerts: dict[str, bool] = {}

    def show_tick(self, tick_us: int, status: TickStatus) -> None:
        _log.info(
            "tick",
            campaigns=status.campaigns,
            live=status.live,
            changed=status.changed,
            events=status.events,
        )
        metrics.LAST_TICK.labels(self._number).set(tick_us / 1e6)
        metrics.CAMPAIGNS.labels(self._number).set(status.campaigns)
        if status.newest_event_us is not None:
            metrics.FEED_LAG_SECONDS.labels(self._number).set(
                max(tick_us - status.newest_event_us, 0) / 1e6
            )
        self.show_alerts(status.alerts)

    def show_alerts(self, alerts: list[ActiveAlert]) -> None:
        for alert in alerts:
            if not self._alerts.get(alert.kind):
                warn(alert)
        active = {alert.kind for alert in alerts}
        for kind in self._alerts.keys() | active:
            if self._alerts.get(kind) and kind not in active:
                _log.info("an alert ended", alert=kind)
            self._alerts[kind] = kind in active
            metrics.ALERT.labels(self._number, kind).set(kind in active)

    def remove(self) -> None:
        for gauge in (
            metrics.LAST_TICK,
            metrics.LAST_CHECKPOINT,
            metrics.CAMPAIGNS,
            metrics.FEED_LAG_SECONDS,
        ):
            gauge.remove(self._number)
        for kind in self._alerts:
            metrics.ALERT.remove(self._number, kind)
