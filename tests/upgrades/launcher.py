"""`launcher.py TIME SQL COUNT ARGUMENT...`: the `autobid` command of whichever release is on
PYTHONPATH, on a clock that stands at TIME.

It sends itself `kill -9` when SQLite is about to run the COUNT-th statement that contains SQL.
"""

import asyncio
import itertools
import os
import runpy
import signal
import sqlite3
import sys
from datetime import datetime

from autobid.cli import wiring

time, fatal_sql, fatal_count, *arguments = sys.argv[1:]
matches = itertools.count(1)
connect = sqlite3.connect


class StandingClock:
    def now_us(self):
        return int(datetime.fromisoformat(time).timestamp()) * 10**6

    async def sleep_until(self, time_us):
        if time_us > self.now_us():
            await asyncio.Event().wait()


def watch(statement):
    if fatal_sql in statement and next(matches) == int(fatal_count):
        os.kill(os.getpid(), signal.SIGKILL)


def watched_connect(*positional, **named):
    connection = connect(*positional, **named)
    connection.set_trace_callback(watch)
    return connection


assert hasattr(wiring, "SystemClock")
wiring.SystemClock = StandingClock
sqlite3.connect = sqlite3.dbapi2.connect = watched_connect
sys.argv[1:] = arguments
runpy.run_module("autobid", run_name="__main__")
