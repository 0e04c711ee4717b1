"""The index writer's own CPU and memory as the fleet grows, on the embedded back ends.

python -m autobid_sim.benchmarks.index_writer [CAMPAIGNS ...]
"""

import asyncio
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import polars as pl

from autobid.backends.embedded.ads import SqliteAdIndex
from autobid.service.controller.bids import publish_bids, stamp_bids
from autobid.service.index_writer.role import run_index_writer
from autobid.service.runtime.context import Context
from autobid.service.runtime.daemon import cancel, create_topics
from autobid_sim.benchmarks.launcher import in_process
from autobid_sim.benchmarks.processes import peak_megabytes

_UPDATES = 3
_SLICE = 20_000  # published a little at a time, so that the peak memory is the writer's


async def _measure(campaigns: int) -> tuple[list[float], list[float]]:
    """Each full update's CPU seconds, and the peak megabytes before the first and after each."""
    async with in_process(fsync=False) as context:
        await create_topics(context)
        index = SqliteAdIndex(context.settings.storage.folder / "index", fsync=False)
        writer = asyncio.create_task(run_index_writer(context, index))
        await _update(context, 1000, version=1)
        seconds = []
        megabytes = [_peak_megabytes()]
        for version in range(2, 2 + _UPDATES):
            started = time.process_time()
            await _update(context, campaigns, version)
            seconds.append(time.process_time() - started)
            megabytes.append(_peak_megabytes())
        await cancel([writer])
    return seconds, megabytes


async def _update(context: Context, campaigns: int, version: int) -> None:
    log = context.log
    topic = context.topics.bids.name
    for start in range(0, campaigns, _SLICE):
        bids = pl.select(
            campaign_id=pl.format(
                "campaign-{}",
                10**7 + pl.int_range(start, min(start + _SLICE, campaigns)),
            ),
            bid_micros=1_000_000 + version,
            currency=pl.lit("USD"),
            reason=pl.lit("on plan"),
            market=pl.lit("north"),
        )
        await publish_bids(
            log, topic, 1, stamp_bids(bids, version, context.clock.now_us())
        )
    end = {0: (await log.bounds(topic))[0].end}
    while await log.committed(topic, context.topics.group("index-writer")) != end:  # noqa: ASYNC110
        await asyncio.sleep(0.02)


def _peak_megabytes() -> float:
    return peak_megabytes(resource.getrusage(resource.RUSAGE_SELF))


def _run(campaigns: int) -> tuple[list[float], list[float]]:
    return asyncio.run(_measure(campaigns))


def main() -> None:
    print(
        "campaigns  CPU per bid, first update  later  bytes per campaign, after each update"
    )
    for campaigns in [int(size) for size in sys.argv[1:]] or [75_600, 756_000]:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            seconds, megabytes = pool.submit(_run, campaigns).result()
        held = ", ".join(
            f"{(after - megabytes[0]) * 1e6 / campaigns:,.0f}"
            for after in megabytes[1:]
        )
        first = seconds[0] / campaigns * 1e6
        later = min(seconds[1:]) / campaigns * 1e6
        print(f"{campaigns:>9,}  {first:>22.1f} µs  {later:.1f} µs  {held}")


if __name__ == "__main__":
    main()
