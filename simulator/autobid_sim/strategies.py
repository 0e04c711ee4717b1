"""Strategies by name: the peers, and users' own as `module:Class`."""

import importlib
import sys
from pathlib import Path

from autobid.core.pacing.strategy import PidStrategy
from autobid.core.strategy import Strategy
from autobid.errors import InputError
from autobid_sim.peers.base import Peer
from autobid_sim.peers.daily_batch import DailyBatch
from autobid_sim.peers.dual_descent import DualDescent
from autobid_sim.peers.pid import TextbookPid
from autobid_sim.peers.traffic_pid import TrafficAwarePid

OURS = "autobid"
PEERS: dict[str, type[Peer]] = {
    "daily-batch": DailyBatch,
    "pid": TextbookPid,
    "traffic-pid": TrafficAwarePid,
    "dual-descent": DualDescent,
}


def make_strategy(name: str) -> Strategy:
    """A fresh strategy for one run."""
    if name == OURS:
        return PidStrategy()
    if name in PEERS:
        return PEERS[name]()
    module_name, _, class_name = name.partition(":")
    if not (
        class_name.isidentifier()
        and all(part.isidentifier() for part in module_name.split("."))
    ):
        raise InputError(
            f"There is no strategy {name!r}. Choose from {', '.join([OURS, *PEERS])}, "
            "or name your own as module:Class (my_bidder:MyBidder for my_bidder.py in this folder)."
        )
    return _plug_in(module_name, class_name)


def _plug_in(module_name: str, class_name: str) -> Strategy:
    # An installed command does not look in the working folder, where a first plug-in usually lies.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        strategy: Strategy = getattr(importlib.import_module(module_name), class_name)()
    except (ImportError, AttributeError, TypeError, SyntaxError) as error:
        raise InputError(
            f"Cannot make the strategy {module_name}:{class_name}: {error}. "
            "It must be a class that takes no arguments, "
            "in a module that is installed or in the working folder."
        ) from error
    if not callable(getattr(strategy, "decide", None)):
        raise InputError(
            f"The strategy {module_name}:{class_name} needs a method decide(view) -> Proposal."
        )
    return strategy
