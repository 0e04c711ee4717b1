"""`autobid dead-letters`: input that was set aside, and feeding it in again."""

from collections import deque
from typing import Annotated, Any

import msgspec
import typer

from autobid.cli.options import Config, Json
from autobid.cli.printing import print_result
from autobid.cli.wiring import run_command
from autobid.errors import InputError
from autobid.operations.dead_letters import read_dead_letters, resend_events
from autobid.service.formats.messages import DeadLetter
from autobid.service.runtime.context import Context
from autobid.service.runtime.logs import without_emails


def dead_letters(
    resend: Annotated[
        bool,
        typer.Option(
            "--resend", help="Feed the events in again, read with the present settings."
        ),
    ] = False,
    start: Annotated[
        int, typer.Option("--from", min=0, help="Skip the letters before this offset.")
    ] = 0,
    limit: Annotated[
        int, typer.Option(min=0, help="How many of the newest to show.")
    ] = 20,
    raw: Annotated[
        bool,
        typer.Option(
            "--raw", help="Show the messages too. They may hold personal data."
        ),
    ] = False,
    config: Config = None,
    as_json: Json = False,
) -> None:
    async def work(context: Context) -> tuple[dict[str, Any], list[str]]:
        if not await context.log.partitions(context.topics.dead_letters.name):
            raise InputError(
                "No daemon has run here yet. Pass the daemon's --config, or run this in its folder."
            )
        return await (
            _resend(context, start) if resend else _list(context, start, limit, raw)
        )

    document, lines = run_command(config, work)
    print_result(document, "\n".join(lines), as_json)


async def _list(
    context: Context, start: int, limit: int, raw: bool
) -> tuple[dict[str, Any], list[str]]:
    total = 0
    newest: deque[tuple[int, DeadLetter]] = deque(maxlen=limit)
    async for letters in read_dead_letters(context, start):
        total += len(letters)
        newest.extend(letters.items())
    shown = [_shown(offset, letter, raw) for offset, letter in newest]
    lines = []
    for (offset, letter), fields in zip(newest, shown, strict=True):
        time = f"{letter.time:%Y-%m-%d %H:%M:%S}"
        lines.append(f"{offset}  {time}  {letter.kind}  {letter.origin}")
        # Quoted, so that a stranger's bytes cannot send control codes to the terminal.
        lines.append(f"    {fields['problem']!r}")
        if raw:
            lines.append(f"    {letter.preview!r}")
    lines.append(f"{total:,} dead letters, {len(shown):,} shown.")
    if shown and not raw:
        lines.append("Add --raw to see their messages.")
    return {"total": total, "letters": shown}, lines


def _shown(offset: int, letter: DeadLetter, raw: bool) -> dict[str, Any]:
    fields = {"offset": offset, **msgspec.to_builtins(letter)}
    if not raw:
        del fields["payload"], fields["preview"]
        fields["problem"] = without_emails(letter.problem)
    return fields


async def _resend(context: Context, start: int) -> tuple[dict[str, Any], list[str]]:
    resent = await resend_events(context, start)
    unusable = resent.still_unusable.total()
    commonest = resent.still_unusable.most_common(10)
    lines = [f"Fed {resent.events:,} events in again; {unusable:,} are still unusable."]
    lines += [f"{count:>8,}  {problem!r}" for problem, count in commonest]
    return {
        "resent": resent.events,
        "still_unusable": unusable,
        "problems": dict(commonest),
    }, lines
