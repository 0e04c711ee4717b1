"""Every Prometheus metric that autobid exports. No label ever holds a campaign."""

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
)

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

# The buckets of every histogram: from a quick request to a tick that is badly stuck.
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


def _counter(name: str, text: str, *labels: str) -> Counter:
    return Counter(name, text, labels, namespace="autobid", registry=REGISTRY)


def _gauge(name: str, text: str, *labels: str) -> Gauge:
    return Gauge(name, text, labels, namespace="autobid", registry=REGISTRY)


def _seconds(name: str, text: str, *labels: str) -> Histogram:
    return Histogram(
        name, text, labels, namespace="autobid", registry=REGISTRY, buckets=_SECONDS
    )


# Every role
ROLE = _gauge("role", "1 for each role that this process runs.", "role")
TICK_INTERVAL = _gauge("tick_interval_seconds", "The configured time between ticks.")
ERRORS = _counter(
    "errors_total", "Failed calls to a server, which the role will retry.", "role"
)
LAG_RECORDS = _gauge("lag_records", "Records that the role has yet to read.", "role")

# Intake
EVENTS = _counter("events_total", "Source events appended to the journal.")
SET_ASIDE = _counter(
    "set_aside_total", "Rows that could not be used, by table.", "table"
)

# Controller
TICK_SECONDS = _seconds("tick_seconds", "Time to decide and publish one shard's bids.")
LAST_TICK = _gauge(
    "last_tick_timestamp_seconds", "When the shard last ticked.", "shard"
)
LAST_CHECKPOINT = _gauge(
    "last_checkpoint_timestamp_seconds", "When the shard was last saved.", "shard"
)
FEED_LAG_SECONDS = _gauge(
    "feed_lag_seconds", "How far the shard's events trail its clock.", "shard"
)
CHARGE_DELAY_SECONDS = _gauge(
    "charge_delay_seconds", "The median delay of charges.", "shard", "billing"
)
SPEND_IN_FLIGHT = _gauge(
    "spend_in_flight", "Estimated spend that is not reported yet.", "shard", "currency"
)
CAMPAIGNS = _gauge("campaigns", "Campaigns in the shard.", "shard")
BIDS_PUBLISHED = _counter("bids_published_total", "Bids sent to the bid topic.")
ALERT = _gauge("alert", "1 while the shard's condition lasts.", "shard", "kind")

# Index writer
INDEX_WRITES = _counter(
    "index_writes_total", "Bids sent to the ad index, by outcome.", "outcome"
)
INDEX_BACKLOG = _gauge(
    "index_backlog", "Campaigns whose newest bid is not yet in the ad index."
)
INDEX_REPAIRS = _counter(
    "index_repairs_total", "Bids restored after another writer changed them."
)
PROPAGATION_SECONDS = _seconds(
    "propagation_seconds", "From a bid's decision to its write to the ad index."
)

# History writer
HISTORY_ROWS = _counter(
    "history_rows_total", "Rows written to the SQL history.", "table"
)
HISTORY_GAPS = _counter(
    "history_gaps_total", "Times that reports expired before they were stored."
)
SWITCHES = _gauge("switches", "Switches in force, by action.", "action")

# HTTP
HTTP_SECONDS = _seconds("http_seconds", "Time to answer a request.", "route")

# Prometheus sees no increase in a series that first appears above zero.
SET_ASIDE.labels("events")
INDEX_WRITES.labels("set_aside")
