"""Real back ends, wrapped so that a drill can step in around each call that has an effect."""

import inspect
from contextlib import asynccontextmanager
from dataclasses import replace

from autobid.cli.wiring import ROLES, open_index
from autobid.service.index_writer.role import run_index_writer


class Intercepted:
    """Calls `await step("before append journal")` and the like around the named methods.

    Before a call that only waits, the label is None.
    """

    def __init__(self, inner, step, methods, topic=""):
        self._inner, self._step, self._methods, self._topic = (
            inner,
            step,
            methods,
            topic,
        )

    def __getattr__(self, name):
        method = getattr(self._inner, name)
        if name not in self._methods:
            return method
        assert inspect.iscoroutinefunction(method)

        async def intercepted(*arguments, **options):
            label = f"{name} {_kind(arguments[0]) if name == 'append' else self._topic}".strip()
            waiting = name in ("poll", "held")
            await self._step(None if waiting else f"before {label}")
            result = await method(*arguments, **options)
            if not waiting or (name == "poll" and result):
                await self._step(f"after {label}")
            return result

        return intercepted


class InterceptedLog(Intercepted):
    def __init__(self, inner, step):
        super().__init__(inner, step, {"append"})
        self.members = []

    @asynccontextmanager
    async def _opened(self, opening, topic):
        await self._step(None)
        async with opening as reader:
            self.members.append(reader)
            try:
                yield Intercepted(
                    reader, self._step, {"poll", "held", "commit"}, _kind(topic)
                )
            finally:
                self.members.remove(reader)

    def read(self, topic, offsets):
        return self._opened(self._inner.read(topic, offsets), topic)

    def consume(self, topic, group):
        return self._opened(self._inner.consume(topic, group), topic)

    def claim(self, topic, group):
        return self._opened(self._inner.claim(topic, group), topic)


def _kind(topic):
    return topic.split(".")[1]


def intercepted_context(context, step):
    return replace(
        context,
        log=InterceptedLog(context.log, step),
        checkpoints=Intercepted(
            context.checkpoints, step, {"save", "load"}, "checkpoint"
        ),
    )


def intercepted_roles(step, watch_index=lambda index: index):
    async def index_writer(context):
        async with open_index(context.settings) as index:
            await run_index_writer(
                context, Intercepted(watch_index(index), step, {"write"}, "index")
            )

    return ROLES | {"index-writer": index_writer}


class VersionWatch:
    """Notes every version that an index accepts, for each ad."""

    def __init__(self, index, accepted):
        self._index, self._accepted = index, accepted

    def __getattr__(self, name):
        return getattr(self._index, name)

    async def write(self, changes, refresh=False):
        failures = await self._index.write(changes, refresh)
        failed = {failure.ad.id for failure in failures}
        for change in changes:
            if change.ad.id not in failed:
                self._accepted.setdefault(change.ad.id, []).append(change.version)
        return failures
