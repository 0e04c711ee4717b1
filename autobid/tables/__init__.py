"""The public tables: their columns, one reader and one writer."""

from autobid.tables.api import (
    check_budgets,
    check_campaigns,
    check_curves,
    check_events,
    read_ahead,
    read_balances,
    read_budgets,
    read_campaigns,
    read_curves,
    read_outcomes,
    read_seasons,
    read_table,
    read_traffic,
    scan_auctions,
    scan_events,
    scan_table,
)
from autobid.tables.cells import Checked
from autobid.tables.headers import InputWarning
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
    "check_campaigns",
    "check_curves",
    "check_events",
    "progress_bar",
    "read_ahead",
    "read_balances",
    "read_budgets",
    "read_campaigns",
    "read_curves",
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
