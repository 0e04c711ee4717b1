"""The `autobid` command: its subcommands, and how errors reach the user."""

import sys
import warnings
from typing import Annotated

import typer

from autobid.cli import bench, ctr, forecast, switches
from autobid.cli.curves import curves
from autobid.cli.dead_letters import dead_letters
from autobid.cli.demo import demo
from autobid.cli.doctor import doctor
from autobid.cli.explain import explain
from autobid.cli.generations import recover, reshard
from autobid.cli.import_spend import import_spend
from autobid.cli.ledger import ledger
from autobid.cli.replay import replay
from autobid.cli.run import run
from autobid.cli.shadow import shadow
from autobid.cli.simulate import simulate
from autobid.cli.status import status
from autobid.errors import InputError, Unavailable

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo)
app.command()(run)
app.command()(replay)
app.command()(curves)
app.command()(simulate)
for command in (doctor, status, explain, ledger, shadow):
    app.command()(command)
for switch in (
    switches.freeze,
    switches.stop,
    switches.revert,
    switches.resume,
    switches.switches,
):
    app.command()(switch)
for upkeep in (import_spend, dead_letters, reshard, recover):
    app.command()(upkeep)
app.add_typer(bench.app, name="bench")
app.add_typer(forecast.app, name="forecast")
app.add_typer(ctr.app, name="ctr")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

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
    """Spend each advertiser's budget fully and evenly, for the most clicks."""


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"autobid: warning: {message}", file=sys.stderr)


def main() -> None:
    warnings.showwarning = _print_warning
    try:
        app(prog_name="autobid")
    except InputError as error:
        print(f"autobid: {error}", file=sys.stderr)
        sys.exit(2)
    except Unavailable as error:
        print(f"autobid: {error}", file=sys.stderr)
        sys.exit(1)
