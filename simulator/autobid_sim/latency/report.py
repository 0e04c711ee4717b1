"""The results as a JSON document, as rows of text and as a page of plots."""

from dataclasses import asdict
from typing import Any

import numpy as np

from autobid.core.base.arrays import Floats
from autobid.reports.charts import Axis, Series, chart
from autobid.reports.pages import Section, page
from autobid_sim.latency.race import Results
from autobid_sim.latency.trials import LatencyTrace

_CONTESTANTS = ("autobid", "stock", "floor")
_STAGES = ("queued", "written", "searchable")
# Each work's key in the document, and its title.
_WORKS = {
    "all_bids": ("all_bids_seconds", "Every bid changes"),
    "ordinary_tick": ("ordinary_tick_seconds", "An ordinary tick"),
    "single_bid": ("single_bid_p99_seconds", "One bid, p99"),
    "stop": ("stop_p99_seconds", "A stop during a full update, p99"),
    "first_bids": ("first_bids_seconds", "Every bid, just after a start"),
}


def as_document(results: Results) -> dict[str, Any]:
    document = {
        name: getattr(results, name)
        for name in ("backend", "queue", "campaigns", "changed_share")
    }
    for work, (key, _) in _WORKS.items():
        document[key] = {
            name: _headline(key, traces)
            for name, traces in results.traces[work].items()
        }
    stages = {
        work: {
            name: {stage: _percentiles(_pooled(traces, stage)) for stage in _STAGES}
            for name, traces in by_name.items()
        }
        for work, by_name in results.traces.items()
    }
    rounds = {
        work: {
            name: [round(float(trace.searchable.max()), 6) for trace in traces]
            for name, traces in results.traces[work].items()
        }
        for work in ("all_bids", "ordinary_tick")
    }
    return document | {
        "floor_pace": asdict(results.floor_pace),
        "rounds_seconds": rounds,
        "stages_seconds": stages,
    }


def summary(document: dict[str, Any]) -> str:
    where = {
        "embedded": "the embedded index (SQLite), as no [index] is configured",
        "elasticsearch": "Elasticsearch",
        "opensearch": "OpenSearch",
    }[document["backend"]]
    queue = "Kafka" if document["queue"] == "kafka" else "the embedded log"
    return (
        f"{document['campaigns']:,} campaigns, through {queue} to {where}. "
        f"An ordinary tick publishes {document['changed_share']:.1%} "
        "of the bids in a simulated month."
    )


def headline_rows(document: dict[str, Any]) -> list[dict[str, str]]:
    rows = []
    for work, (key, title) in _WORKS.items():
        seconds = document[key]
        # The rivals have no stops, so it is set against stock's one bid when idle.
        if work == "stop":
            seconds = seconds | {"stock": document["single_bid_p99_seconds"]["stock"]}
        if work == "first_bids":
            seconds = document["all_bids_seconds"] | seconds
        ours = seconds["autobid"]
        floor = seconds.get("floor")
        row = {"Until searchable": title} | {
            name: _shown(seconds.get(name)) for name in _CONTESTANTS
        }
        ratios = {
            "stock / autobid": f"{seconds['stock'] / ours:.2f}",
            "autobid / floor": f"{ours / floor:.2f}" if floor else "",
        }
        rows.append(row | ratios)
    return rows


def stage_rows(document: dict[str, Any]) -> list[dict[str, str]]:
    rows = []
    for work, (_, title) in _WORKS.items():
        row = {"autobid, from the decision (p50 / p99)": title.removesuffix(", p99")}
        for stage, at in document["stages_seconds"][work]["autobid"].items():
            row[stage] = f"{_shown(at['p50'])} / {_shown(at['p99'])}"
        rows.append(row)
    return rows


def as_page(results: Results) -> str:
    document = as_document(results)
    shares = np.linspace(0, 1, 201)
    charts = []
    for work, by_name in results.traces.items():
        if work == "first_bids":
            continue
        series = [
            Series(
                name,
                np.quantile(_pooled(by_name[name], "searchable"), shares),
                shares,
                "step",
            )
            for name in _CONTESTANTS
            if name in by_name
        ]
        title = _WORKS[work][1].removesuffix(", p99")
        across = Axis("seconds since the decision", low=0)
        up = Axis("bids searchable", "percent", low=0)
        charts.append(chart(title, series, across, up))
    sections = [
        Section(rows=headline_rows(document)),
        Section(charts=charts),
        Section("Stages", rows=stage_rows(document)),
    ]
    return page("Bid propagation", sections, summary(document))


def _headline(key: str, traces: list[LatencyTrace]) -> float:
    if "p99" in key:
        return _percentiles(_pooled(traces, "searchable"))["p99"]
    return round(float(np.median([trace.searchable.max() for trace in traces])), 6)


def _pooled(traces: list[LatencyTrace], stage: str) -> Floats:
    return np.concatenate([getattr(trace, stage) for trace in traces])


def _percentiles(seconds: Floats) -> dict[str, float]:
    return {
        f"p{rank}": round(float(np.percentile(seconds, rank)), 6)
        for rank in (50, 90, 99)
    }


def _shown(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
