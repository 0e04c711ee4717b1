"""Spotting one partition of the event topic that stalls while the others flow.

The core judges only the pooled feed, where one silent partition of twelve is lost in the noise.
"""

from collections.abc import Callable, Mapping

import numpy as np

from autobid.core.base.arrays import Keys
from autobid.core.base.instants import DAY_US, MINUTE_US
from autobid.service.formats.checkpoints import PartitionFlow, PartitionWatch
from autobid.service.formats.records import PARTITION_DTYPE

# Over shorter spans, producers that fill one partition at a time look stalled.
_WINDOW_US = 10 * MINUTE_US
# A partition's usual flow is the mean of about this many windows, and is not trusted sooner.
_STEADY_WINDOWS = 4
# By chance, none of this many expected messages comes less than once in a million.
_MISSING_MESSAGES = 15
# Campaigns remembered for each partition, to tell a stall from campaigns that have stopped.
_WITNESSES = 16
# A few busy campaigns send most events, so it takes more events than witnesses to find them.
_WITNESS_EVENTS = 4 * _WITNESSES
_SERVING_WITNESSES = 3  # fewer may simply all have run out of budget
_ABANDONED_AFTER_US = DAY_US  # by then its producer has gone for good


def note_witnesses(watch: PartitionWatch, partitions: bytes, campaigns: Keys) -> None:
    """Take each event's partition and campaign."""
    sources = np.frombuffer(partitions, PARTITION_DTYPE)
    for number in np.flatnonzero(np.bincount(sources)).tolist():
        flow = watch.partitions.get(number)
        if flow is not None:
            recent = campaigns[sources == number][-_WITNESS_EVENTS:].tolist()
            distinct = list(dict.fromkeys(recent + flow.witnesses))
            flow.witnesses = distinct[:_WITNESSES]


def stalled_partitions(
    watch: PartitionWatch,
    now_us: int,
    ends: Mapping[int, int],
    count_serving: Callable[[Keys], int],
) -> list[int]:
    """Give every partition's end offset at a tick."""
    watch.partitions = {
        number: watch.partitions.get(number) or PartitionFlow.new(end)
        for number, end in ends.items()
    }
    silent = [number for number in ends if ends[number] == watch.partitions[number].end]
    if now_us - watch.judged_us >= _WINDOW_US:
        _close_window(watch, now_us, ends)
    return [
        number
        for number in silent
        if _is_stalled(watch.partitions[number], now_us, count_serving)
    ]


def _is_stalled(
    flow: PartitionFlow, now_us: int, count_serving: Callable[[Keys], int]
) -> bool:
    was_steady = flow.steady_windows >= _STEADY_WINDOWS
    is_overdue = flow.missing_messages >= _MISSING_MESSAGES
    is_abandoned = now_us - flow.heard_us >= _ABANDONED_AFTER_US
    if not was_steady or not is_overdue or is_abandoned:
        return False
    return count_serving(np.array(flow.witnesses, np.uint64)) >= _SERVING_WITNESSES


def _close_window(watch: PartitionWatch, now_us: int, ends: Mapping[int, int]) -> None:
    flows = watch.partitions
    messages = {number: ends[number] - flow.end for number, flow in flows.items()}
    level = _traffic_level(flows, messages)
    for number, flow in flows.items():
        if messages[number] == 0:
            flow.missing_messages += flow.usual_messages * level
        else:
            _hear(flow, ends[number], now_us)
    watch.judged_us = now_us


def _traffic_level(
    flows: Mapping[int, PartitionFlow], messages: Mapping[int, int]
) -> float:
    """What the flowing partitions got, as a share of their usual, so that a night is no stall."""
    flowing = [number for number, count in messages.items() if count > 0]
    usual = sum(flows[number].usual_messages for number in flowing)
    if not usual:
        return 0.0
    seen = sum(messages[number] for number in flowing)
    return min(seen / usual, 1.0)


def _hear(flow: PartitionFlow, end: int, now_us: int) -> None:
    is_backlog = flow.missing_messages >= _MISSING_MESSAGES
    if not is_backlog:
        messages = max(end - flow.end, 0)
        flow.usual_messages += (messages - flow.usual_messages) / _STEADY_WINDOWS
    # A gap that was too short to be called a stall shows that this partition has gaps.
    has_gaps = flow.missing_messages > 0 and not is_backlog
    flow.steady_windows = 1 if has_gaps else flow.steady_windows + 1
    flow.end = end
    flow.missing_messages = 0.0
    flow.heard_us = now_us
