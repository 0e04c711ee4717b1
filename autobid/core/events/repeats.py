"""Which events have been seen, at eight bytes each."""

from dataclasses import dataclass, field

import numpy as np

from autobid.core.base.arrays import Bools, Ints, Keys
from autobid.core.base.instants import DAY_US, HOUR_US

# A run is forgotten whole, so it must not span much more than this.
_MAX_RUN_SPAN_US = 5 * DAY_US


@dataclass
class Run:
    """Sorted keys that never change once made, so a checkpoint stores each run only once."""

    keys: Keys
    first_us: int
    last_us: int
    """With `first_us`, the usual times of the batches in it. A few stray events do not widen these."""
    newest_us: int


@dataclass
class Identities:
    """A set of keys in sorted runs. Small runs merge, so a look-up reads only a few."""

    runs: list[Run] = field(default_factory=list)

    def add(self, keys: Keys, time_us: Ints) -> Bools:
        """Remember distinct, sorted keys. Returns which of them are new."""
        new = np.ones(len(keys), np.bool_)
        for run in self.runs:
            new &= run.keys.take(np.searchsorted(run.keys, keys), mode="clip") != keys
        if new.any():
            usual_us = int(time_us[len(time_us) // 2])
            self._push(Run(keys[new], usual_us, usual_us, int(time_us.max())))
        return new

    def forget(self, before_us: int) -> None:
        self.runs = [run for run in self.runs if run.newest_us >= before_us]

    def _push(self, run: Run) -> None:
        while self.runs and _worth_merging(self.runs[-1], run):
            last = self.runs.pop()
            keys = np.concatenate([last.keys, run.keys])
            keys.sort()
            run = Run(
                keys,
                min(last.first_us, run.first_us),
                max(last.last_us, run.last_us),
                max(last.newest_us, run.newest_us),
            )
        self.runs.append(run)


def _worth_merging(older: Run, newer: Run) -> bool:
    span_us = max(older.last_us, newer.last_us) - min(older.first_us, newer.first_us)
    # Without the exception for small runs, events at scattered times would leave a run for each batch.
    narrow = span_us <= _MAX_RUN_SPAN_US or len(older.keys) < 100_000
    return narrow and len(older.keys) <= 2 * len(newer.keys)


@dataclass
class HourlyIdentities:
    """Keys by the hour of their event, for the many events that charge nothing.

    A repeat is found only if it carries the same hour, which costs no money and saves searching the rest.
    """

    hours: dict[int, Identities] = field(default_factory=dict)

    def add(self, keys: Keys, time_us: Ints) -> Bools:
        first, last = int(time_us.min()) // HOUR_US, int(time_us.max()) // HOUR_US
        if first == last:
            return self.hours.setdefault(first, Identities()).add(keys, time_us)
        hour = time_us // HOUR_US
        new = np.zeros(len(keys), np.bool_)
        order = np.argsort(hour, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(hour[order])) + 1):
            if rows.size:
                new[rows] = self.hours.setdefault(int(hour[rows[0]]), Identities()).add(
                    keys[rows], time_us[rows]
                )
        return new

    def forget(self, before_us: int) -> None:
        self.hours = {
            hour: known
            for hour, known in self.hours.items()
            if hour >= before_us // HOUR_US
        }
