"""`autobid run`: the daemon."""

from typing import Annotated

import structlog
import typer

from autobid.cli.options import Config
from autobid.cli.signals import run_until_signalled
from autobid.cli.wiring import ROLES, open_context, with_companions
from autobid.errors import InputError
from autobid.service.runtime.daemon import run_roles
from autobid.service.runtime.logs import configure_logging
from autobid.service.settings.loading import load_settings


def run(
    config: Config = None,
    role: Annotated[
        list[str] | None,
        typer.Option(
            "--role",
            metavar="NAME",
            help="Run only this role. Can be repeated. Default: all.",
        ),
    ] = None,
) -> None:
    names = [name.strip() for given in role or ROLES for name in given.split(",")]
    if unknown := [name for name in names if name not in ROLES]:
        raise InputError(
            f"There is no role '{unknown[0]}'. The roles are: {', '.join(ROLES)}."
        )
    settings = load_settings(config)
    configure_logging(settings.logging)

    async def serve() -> None:
        async with open_context(settings) as context:
            await run_roles(
                context, with_companions({name: ROLES[name] for name in names})
            )

    run_until_signalled(serve())
    structlog.get_logger().info("stopped")
