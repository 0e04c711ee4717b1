"""`python -m tests.drills.worker CONFIG ROLE SIGNAL STEP`: a role that signals itself at STEP."""

import asyncio
import os
import signal
import sys
from pathlib import Path

from autobid.backends.sql.history import SqlHistory
from autobid.cli.wiring import open_context
from autobid.service.runtime.daemon import run_roles
from autobid.service.runtime.logs import configure_logging
from autobid.service.settings.loading import load_settings
from tests.drills.interception import intercepted_context, intercepted_roles

config, role, signal_name, wanted = sys.argv[1:]
passes_left = 2  # the first time, a role may only be catching up
record = SqlHistory.record


def reach(label):
    global passes_left
    if label == wanted and (passes_left := passes_left - 1) == 0:
        os.kill(os.getpid(), signal.Signals[signal_name])


async def step(label):
    reach(label)


def intercepted_record(*arguments, **options):
    reach("before record history")
    record(*arguments, **options)
    reach("after record history")


async def main():
    settings = load_settings(Path(config))
    configure_logging(settings.logging)
    SqlHistory.record = intercepted_record
    async with open_context(settings) as context:
        await run_roles(
            intercepted_context(context, step), {role: intercepted_roles(step)[role]}
        )


asyncio.run(main())
