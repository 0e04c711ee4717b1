"""Tables that come from files, which are read again whenever they change."""

import asyncio
from pathlib import Path

import structlog
from xxhash import xxh3_64_intdigest

from autobid.errors import InputError
from autobid.service.formats.messages import TableName
from autobid.service.formats.records import SourcePosition
from autobid.service.intake.edits import set_aside_rows
from autobid.service.intake.submit import (
    Table,
    check_table,
    journal_table,
    table_options,
)
from autobid.service.runtime.context import Context
from autobid.tables import Upload

# Campaigns come after what shapes their first bids, in case a tick falls between.
_ORDER: tuple[TableName, ...] = (
    "traffic",
    "seasons",
    "curves",
    "budgets",
    "campaigns",
    "balances",
)
_LOOK_EVERY_SECONDS = 0.5
_log = structlog.get_logger()

Stamp = tuple[int, int, int] | None


class TableFiles:
    def __init__(self, context: Context) -> None:
        self._context = context
        named = {name: getattr(context.settings.tables, name) for name in _ORDER}
        self._paths: dict[TableName, Path] = {
            name: path for name, path in named.items() if path
        }
        self._loaded: dict[TableName, Stamp] = {}

    async def load_all(self) -> None:
        """An unusable file ends the start, unless there are live bids: their budget stops must go on."""
        bounds = await self._context.log.bounds(self._context.topics.bids.name)
        has_bid = any(partition.end for partition in bounds.values())
        for name, path in self._paths.items():
            await (self._reload(name, _stamp(path)) if has_bid else self._load(name))

    async def watch(self) -> None:
        while self._paths:
            before = {name: _stamp(path) for name, path in self._paths.items()}
            await asyncio.sleep(_LOOK_EVERY_SECONDS)
            for name, path in self._paths.items():
                # A file that is still changing may end in half a row.
                if before[name] == _stamp(path) != self._loaded.get(name, ()):
                    await self._reload(name, before[name])

    async def _reload(self, name: TableName, stamp: Stamp) -> None:
        try:
            await self._load(name)
        except InputError as error:
            _log.error(
                "a file is unusable; its last good rows are kept",
                table=name,
                problem=str(error),
            )
            now_us = self._context.clock.now_us()
            origin = SourcePosition(
                f"{name} file", stamp[0] if stamp else now_us * 1000, 0
            )
            await journal_table(
                self._context, Table(name, None, problem=str(error)), origin
            )
            self._loaded[name] = stamp

    async def _load(self, name: TableName) -> None:
        context, path = self._context, self._paths[name]
        stamp, read_us = _stamp(path), context.clock.now_us()
        options = table_options(context.settings)
        try:
            data = await asyncio.to_thread(path.read_bytes)
        except OSError as error:
            raise InputError(
                f"Cannot read {path}: {error.strerror}. Check the setting tables.{name}."
            ) from None
        table = await asyncio.to_thread(
            check_table, name, Upload(str(path), data), options, read_us
        )
        digest = xxh3_64_intdigest(data, xxh3_64_intdigest(repr(options).encode()))
        origin = SourcePosition(f"{name} file", stamp[0] if stamp else 0, digest)
        await journal_table(context, table, origin, read_us, whole=name == "campaigns")
        await set_aside_rows(context, table, str(path))
        self._loaded[name] = stamp
        _log.info(
            "read a file",
            table=name,
            path=str(path),
            rows=0 if table.good is None else table.good.height,
        )


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
