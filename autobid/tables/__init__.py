"""The public tables: their catalogue and columns, one reader and one writer."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from autobid.tables.api import (
        check_budgets,
        check_campaign_edits,
        check_campaigns,
        check_curves,
        check_events,
        check_named,
        read_ahead,
        read_balances,
        read_budgets,
        read_campaign_edits,
        read_campaigns,
        read_curves,
        read_named,
        read_outcomes,
        read_seasons,
        read_table,
        read_traffic,
        scan_auctions,
        scan_events,
        scan_table,
    )
    from autobid.tables.cells import Checked
    from autobid.tables.notes import InputWarning
    from autobid.tables.progress import progress_bar
    from autobid.tables.source import ReadOptions, Source, Upload
    from autobid.tables.writer import (
        TableWriter,
        replacing,
        require_apart,
        spreadsheet_safe,
        write_table,
    )

__all__ = [
    "Checked",
    "InputWarning",
    "ReadOptions",
    "Source",
    "TableWriter",
    "Upload",
    "check_budgets",
    "check_campaign_edits",
    "check_campaigns",
    "check_curves",
    "check_events",
    "check_named",
    "progress_bar",
    "read_ahead",
    "read_balances",
    "read_budgets",
    "read_campaign_edits",
    "read_campaigns",
    "read_curves",
    "read_named",
    "read_outcomes",
    "read_seasons",
    "read_table",
    "read_traffic",
    "replacing",
    "require_apart",
    "scan_auctions",
    "scan_events",
    "scan_table",
    "spreadsheet_safe",
    "write_table",
]


if not TYPE_CHECKING:  # or a mistyped name would pass the type checker

    def __getattr__(name: str) -> object:
        # Imported on first use: the settings need the catalogue, and must not wait for polars.
        if name not in __all__:
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        for module in ("api", "cells", "notes", "progress", "source", "writer"):
            defined = vars(import_module(f"{__name__}.{module}"))
            globals().update({key: defined[key] for key in __all__ if key in defined})
        return globals()[name]
