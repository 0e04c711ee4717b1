"""The `autobid` command: its subcommands, and how errors reach the user."""

import atexit
import gc
import sys
import warnings
from typing import Annotated

import typer

from autobid.cli.lazy import add_command, new_group
from autobid.errors import InputError, Unavailable

# Imports make many lasting objects. At the default of 700, a command starts by searching them for
# garbage again and again.
_START_GC_THRESHOLD = 50_000
# More new objects than importing numba makes, so that no collection interrupts it.
_CTR_GC_THRESHOLD = 1_000_000

app = new_group("Spend each advertiser's budget fully and evenly, for the most clicks.")
add_command(
    app,
    "demo",
    "demo:demo",
    "Run the real daemon through a month of a simulated marketplace. It leaves no files behind.",
)
add_command(
    app,
    "run",
    "run:run",
    "Run the daemon. With no configuration it runs every role, on files in ./autobid-data.",
)
add_command(
    app,
    "replay",
    "replay:replay",
    "Bid through history: a log of auctions or of events, or a daemon's journal.",
)
add_command(app, "curves", "curves:curves", "Build spend curves from an auction log.")
add_command(
    app,
    "simulate",
    "simulate:simulate",
    "Run strategies side by side through a simulated month. --scenario and --strategy "
    "can be repeated.",
)
add_command(
    app,
    "doctor",
    "doctor:doctor",
    "Check the servers, rights, topics, mapping and a few real events. It changes "
    "nothing; errors exit 1.",
)
add_command(
    app,
    "status",
    "status:status",
    "Show health, lag, alerts, switches and the campaigns most off plan.",
)
add_command(
    app,
    "explain",
    "explain:explain",
    "Say why a campaign has its bid: spend, plan, curve, PID terms, guards and the index.",
)
add_command(
    app,
    "ledger",
    "ledger:ledger",
    "Print delivered, refunded and billable spend per campaign and local day, as CSV.",
)
add_command(
    app,
    "shadow",
    "shadow:shadow",
    "Compare the bids decided in shadow with the ones that are live.",
)
add_command(
    app,
    "freeze",
    "switches:freeze",
    "Hold bids where they are, for all campaigns or some. Budget stops still fire.",
)
add_command(app, "stop", "switches:stop", "Bid zero, for all campaigns or some.")
add_command(
    app,
    "revert",
    "switches:revert",
    "Go back to the bids of a past time and hold them. Budget stops still fire.",
)
add_command(
    app,
    "resume",
    "switches:resume",
    "End freezes and reverts, and the stop of the same scope. Other stops need --all.",
)
add_command(
    app,
    "switches",
    "switch_list:switches",
    "List every freeze, stop, revert and resume so far.",
)
add_command(
    app,
    "import-spend",
    "import_spend:import_spend",
    "State what each campaign had spent in its period as of a time. Importing twice "
    "counts nothing twice.",
)
add_command(
    app,
    "dead-letters",
    "dead_letters:dead_letters",
    "Show the events and edits that could not be used, and why.",
)
add_command(
    app,
    "backup",
    "backup:backup",
    "Copy an embedded installation to a new folder. The daemon may keep running.",
)
add_command(
    app,
    "reshard",
    "generations:reshard",
    "Change the number of shards, keeping spend and what was learned. The daemons may"
    " keep running.",
)
add_command(
    app,
    "recover",
    "generations:recover",
    "Accept that records or state were lost, and let bids rise again. Import corrections first.",
)

bench = new_group("Measure autobid on your servers.")
app.add_typer(bench, name="bench")
add_command(
    bench,
    "latency",
    "bench:latency",
    "Time bids from decision to searchable, beside a stock pipeline and the index's "
    "own limit.\n\nIt makes topics and indexes of its own, and removes them. It loads"
    " the servers fully while it runs.",
)

forecast = new_group("Forecast clicks at a budget for new advertisers.")
app.add_typer(forecast, name="forecast")
add_command(
    forecast,
    "features",
    "forecast:compute_features",
    "Compute business features from what similar advertisers met before each campaign's start.",
)
add_command(forecast, "train", "forecast:train", "Fit clicks at a budget.")
add_command(
    forecast,
    "predict",
    "forecast:predict",
    "Write clicks, their 80% interval and the cost per click for each campaign and budget.",
)
add_command(
    forecast,
    "bootstrap",
    "forecast:bootstrap",
    "Write a first spend curve, with its uncertainty, for each campaign.",
)
add_command(
    forecast,
    "evaluate",
    "forecast_evaluate:evaluate",
    "Compare models on advertisers that they were not trained on.",
)

ctr = new_group("Train, use and check the click model.")
app.add_typer(ctr, name="ctr")
add_command(
    ctr,
    "train",
    "ctr:train",
    "Fit the click model in one pass. Every column but the label is a feature.",
)
add_command(
    ctr,
    "predict",
    "ctr:predict",
    "Write each row's probability of a click, in the input's order.",
)
add_command(
    ctr,
    "check",
    "ctr_check:check",
    "Report log loss, AUC and calibration on rows that the model has not seen.",
)


@ctr.callback()
def _start_quickly() -> None:
    # Importing numba makes a great many lasting objects. Searching them for garbage, again and
    # again and once more at exit, takes a third of a short command's time.
    gc.set_threshold(_CTR_GC_THRESHOLD)
    atexit.register(gc.freeze)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version  # slow, and only needed here

        print(f"autobid {version('autobid')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_print_version,
            is_eager=True,
            help="Print the version.",
        ),
    ] = False,
) -> None:
    """Options that come before any command."""


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"autobid: warning: {message}", file=sys.stderr)


def main() -> None:
    gc.set_threshold(_START_GC_THRESHOLD)
    warnings.showwarning = _print_warning
    try:
        app(prog_name="autobid")
    except InputError as error:
        print(f"autobid: {error}", file=sys.stderr)
        sys.exit(2)
    except Unavailable as error:
        print(f"autobid: {error}", file=sys.stderr)
        sys.exit(1)
