"""`autobid doctor`."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import nullcontext

import typer

from autobid.backends import checks
from autobid.backends.kafka import KafkaLog
from autobid.cli.options import Config, Json
from autobid.cli.printing import print_json, printable
from autobid.cli.wiring import open_checkpoints, open_log
from autobid.errors import InputError, Unavailable
from autobid.operations import input_checks
from autobid.operations.findings import Finding
from autobid.operations.rollout import count_live
from autobid.service.runtime.clocks import SystemClock
from autobid.service.runtime.topics import Topics
from autobid.service.settings.loading import load_settings
from autobid.service.settings.schema import Settings


def doctor(config: Config = None, as_json: Json = False) -> None:
    settings = load_settings(config)
    logging.disable(logging.CRITICAL)  # the clients' retries would bury the findings
    findings = asyncio.run(examine(settings))
    errors = sum(found.level == "error" for found in findings)
    warnings = sum(found.level == "warning" for found in findings)
    if as_json:
        print_json({"errors": errors, "warnings": warnings, "findings": findings})
    else:
        for found in findings:
            print(printable(f"{found.level:<8} {found.subject:<10} {found.message}"))
            if found.fix:
                print(printable(f"{'':<19} Fix: {found.fix}"))
        print(f"\nErrors: {errors}. Warnings: {warnings}.")
    if errors:
        raise typer.Exit(1)


async def examine(settings: Settings) -> list[Finding]:
    work = {
        "rollout": _check_rollout(settings),
        "storage": _each(input_checks.check_storage(settings)),
        "tables": _each(input_checks.check_files(settings, SystemClock().now_us())),
        "kafka" if settings.kafka else "events": _check_log(settings),
    }
    if settings.redis:
        work["redis"] = checks.check_redis(settings.redis, settings.topics.prefix)
    if settings.history.url:
        work["history"] = _each(
            checks.check_history(settings.history.url.get_secret_value())
        )
    if settings.index:
        work["index"] = checks.check_index(settings.index, settings.is_live)
    by_subject = await asyncio.gather(
        *(_collect(subject, check) for subject, check in work.items())
    )
    return [finding for findings in by_subject for finding in findings]


async def _check_rollout(settings: Settings) -> AsyncIterator[Finding]:
    for finding in input_checks.check_rollout(settings):
        yield finding
    if not settings.is_live:
        return
    # Opening the embedded store would create it.
    exists = settings.redis or (settings.storage.folder / "checkpoints.sqlite").exists()
    try:
        async with open_checkpoints(settings) if exists else nullcontext() as store:
            async for finding in count_live(settings, store):
                yield finding
    except Unavailable:
        message = "Who would be live is unknown: the checkpoints cannot be read."
        yield Finding("warning", "rollout", message, "Check [redis].")


async def _check_log(settings: Settings) -> AsyncIterator[Finding]:
    # Opening the embedded log would create it.
    exists = settings.kafka or (settings.storage.folder / "log.sqlite").exists()
    async with open_log(settings) if exists else nullcontext() as log:
        if isinstance(log, KafkaLog):
            async for finding in checks.check_kafka(log, Topics(settings)):
                yield finding
        for finding in await _collect(
            "events", input_checks.check_events(settings, log, SystemClock().now_us())
        ):
            yield finding


async def _each(findings: Iterable[Finding]) -> AsyncIterator[Finding]:
    """In a thread, so that a large file or a silent database does not time out the other checks."""
    for finding in await asyncio.to_thread(list, findings):
        yield finding


async def _collect(subject: str, check: AsyncIterator[Finding]) -> list[Finding]:
    """A check that fails is one more finding, and the others go on."""
    findings = []
    try:
        async for finding in check:
            findings.append(finding)
    except InputError as error:
        findings.append(Finding("error", subject, str(error)))
    except Unavailable as error:
        fix = (
            "Check that the server is up, "
            f"and its address, TLS settings and account in [{subject}]."
        )
        findings.append(Finding("error", subject, str(error), fix))
    return findings
