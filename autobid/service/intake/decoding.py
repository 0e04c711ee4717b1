"""Source messages, in a team's own encoding and names, to rows of the public events table."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from autobid.core.base.arrays import Ints
from autobid.service.intake.fields import FieldMapping
from autobid.service.intake.parsing import MessageParser, Unusable
from autobid.service.intake.translating import Translator
from autobid.service.settings.inputs import EventSettings
from autobid.tables import ReadOptions, check_events

# An event must read the same whichever others arrive with it, so nothing is left to be inferred.
_OPTIONS = ReadOptions(decimal=".")


@dataclass(frozen=True)
class Decoded:
    events: pl.DataFrame
    """Canonical. Its `row` column indexes `positions` and `payloads`."""
    positions: Ints
    payloads: Sequence[bytes]
    unusable: list[Unusable]


class EventDecoder:
    def __init__(self, settings: EventSettings) -> None:
        self._fields = FieldMapping(settings.fields)
        self._parser = MessageParser(self._fields.shape, settings.decoder)
        self._translator = Translator(settings)
        self._ignores_some = "ignore" in settings.types.values()

    def decode(self, messages: Sequence[bytes]) -> Decoded:
        """A message holds one event or an array of them. A bad event spoils no other."""
        parsed = self._parser.parse(messages)
        as_given = self._fields.table(parsed.events)
        table, time_problems = self._translator.translate(as_given)
        checked = check_events(table, _OPTIONS)

        bad_rows: list[int] = checked.bad_rows.tolist()
        problems = dict(zip(bad_rows, checked.bad["problem"], strict=True))
        problems |= time_problems
        if self._ignores_some:
            problems = _without_ignored(problems, table)
        events = checked.good
        if problems:
            events = events.filter(~pl.col("row").is_in(list(problems)))
        unusable = parsed.unusable + [
            Unusable(parsed.positions[row], parsed.payloads[row], problem)
            for row, problem in problems.items()
        ]
        return Decoded(events, parsed.positions, parsed.payloads, unusable)


def _without_ignored(problems: dict[int, str], table: pl.DataFrame) -> dict[int, str]:
    """The check drops an ignored event for its unknown type, but that is no fault to report."""
    ignored = table["type"].eq_missing("ignore").to_numpy()
    return {row: problem for row, problem in problems.items() if not ignored[row]}
