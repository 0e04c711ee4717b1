"""The role that copies events, edits, switches and files into the journal.

It commits a source offset only once the journal and the dead letters are durable, so input may
repeat but is never lost.
"""

from functools import partial

from autobid.errors import InputError
from autobid.service.formats.messages import DeadLetterKind
from autobid.service.intake.decoding import EventDecoder
from autobid.service.intake.edits import take_edits
from autobid.service.intake.events import take_events
from autobid.service.intake.isolating import Take, take_all_but_faulty
from autobid.service.intake.switches import take_switches
from autobid.service.intake.table_files import TableFiles
from autobid.service.ports.log import Topic
from autobid.service.runtime.context import Context
from autobid.service.runtime.daemon import together
from autobid.service.runtime.topics import POLL_SECONDS

_KINDS: dict[str, DeadLetterKind] = {
    "events": "event",
    "edits": "edit",
    "switches": "switch",
}


async def run_intake(context: Context) -> None:
    topics = context.topics
    decoder = EventDecoder(context.settings.events)
    if not await context.log.partitions(topics.events.name):
        raise InputError(
            f"There is no topic '{topics.events.name}'. Check the setting events.topic."
        )
    files = TableFiles(context)
    await files.load_all()
    follow = partial(_follow, context)
    await together(
        follow("events", topics.events, partial(take_events, context, decoder)),
        follow("edits", topics.edits, partial(take_edits, context)),
        follow("switches", topics.switches, partial(take_switches, context)),
        files.watch(),
    )


async def _follow(context: Context, source: str, topic: Topic, take: Take) -> None:
    group = context.topics.intake_group(source)
    async with context.log.consume(topic.name, group) as consumer:
        while True:
            # Before the poll, so that a worker that froze with a batch cannot pass it off as new.
            read_us = context.clock.now_us()
            batches = await consumer.poll(POLL_SECONDS)
            if batches:
                await take_all_but_faulty(
                    context, topic.name, _KINDS[source], take, batches, read_us
                )
                reached = {batch.partition: batch.next_offset for batch in batches}
                await consumer.commit(reached)
