"""`autobid demo`: the real daemon, a simulated marketplace and a fast clock."""

from typing import Annotated

import typer

from autobid.cli.options import Json


def demo(
    serve: Annotated[
        bool,
        typer.Option(
            "--serve", help="Go slower and show the dashboard, until you press Ctrl-C."
        ),
    ] = False,
    port: Annotated[
        int, typer.Option(min=1, max=65535, help="The dashboard's port.")
    ] = 8700,
    campaigns: Annotated[int, typer.Option(min=1, max=10_000)] = 60,
    seed: Annotated[int, typer.Option(min=0, help="Picks the marketplace.")] = 1,
    as_json: Json = False,
) -> None:
    """Run the real daemon through a month of a simulated marketplace. It leaves no files behind."""
    from autobid.cli.demo_month import run_demo

    run_demo(campaigns, seed, port if serve else None, as_json)
