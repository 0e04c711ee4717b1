"""`autobid reshard` and `autobid recover`: both start a new generation of the journal."""

from dataclasses import asdict
from typing import Annotated

import typer

from autobid.cli.options import Config, Json
from autobid.cli.printing import print_json
from autobid.cli.wiring import run_command
from autobid.operations import generations
from autobid.operations.generations import Generation, change_shards
from autobid.service.settings.schema import MAX_PARTITIONS


def reshard(
    shards: Annotated[
        int,
        typer.Option(
            "--shards", min=1, max=MAX_PARTITIONS, help="The new number of shards."
        ),
    ],
    config: Config = None,
    as_json: Json = False,
) -> None:
    _show(run_command(config, lambda context: change_shards(context, shards)), as_json)


def recover(config: Config = None, as_json: Json = False) -> None:
    _show(run_command(config, generations.recover), as_json)


def _show(result: Generation, as_json: bool) -> None:
    if as_json:
        print_json(asdict(result))
        return
    for loss in result.accepted_losses:
        print(f"Accepted: {loss}")
    print(
        f"Generation {result.generation} has {result.campaigns:,} campaigns "
        f"in {result.shards} shard(s)."
    )
