"""The `autobid` command: its subcommands, and how errors reach the user."""

import sys
from typing import Annotated

import typer

from autobid.cli import ctr
from autobid.errors import InputError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.add_typer(ctr.app, name="ctr")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"autobid {version('autobid')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Spend each advertiser's budget fully and evenly, for the most clicks."""


def main() -> None:
    try:
        app(prog_name="autobid")
    except InputError as error:
        print(f"autobid: {error}", file=sys.stderr)
        sys.exit(2)
