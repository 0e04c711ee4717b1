"""Lets `python -m autobid` stand in for the `autobid` command."""

from autobid.cli.main import main

main()
