"""Commands whose modules are imported only when they are run.

A command's module may so import whatever it needs, and `autobid stop` still starts at once.
"""

import pkgutil
from typing import Any

import typer
from typer.core import TyperCommand


def new_group(help_text: str) -> typer.Typer:
    return typer.Typer(
        help=help_text,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def add_command(group: typer.Typer, name: str, function: str, help_text: str) -> None:
    """List a command in a group. `function` is its `module:function` within `autobid.cli`."""

    class StandIn(TyperCommand):
        """Shows in the group's help, and hands over once there are arguments to parse."""

        def make_context(self, *args: Any, **kwargs: Any) -> Any:
            real = new_group(help_text)
            body = pkgutil.resolve_name(f"autobid.cli.{function}")
            real.command(name, help=help_text)(body)
            return typer.main.get_command(real).make_context(*args, **kwargs)

    group.command(name, cls=StandIn, help=help_text)(lambda: None)
