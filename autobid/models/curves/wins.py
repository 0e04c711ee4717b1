"""Telling a log of won auctions from a log of all of them. Curves and replay share this rule."""

from autobid.core.base.arrays import Bools, Floats, Ints

_ROUNDING = 1.01  # logs round their prices, so a win may seem to cost a little more than its bid
_STRAY_LOSSES = 0.01
_TELLING_ROWS = 100


def is_win(price: Floats, logged_bid: Floats) -> Bools:
    """False where no bid was logged."""
    return price <= logged_bid * _ROUNDING


def won_only(rows: Ints, wins: Ints) -> Bools:
    """Whose rows are wins alone. A few wins in a row prove nothing, unless the whole log is so."""
    whole_log = bool(wins.sum() >= (1 - _STRAY_LOSSES) * rows.sum())
    all_won: Bools = (wins >= (1 - _STRAY_LOSSES) * rows) & (wins > 0)
    return all_won & (whole_log | (rows >= _TELLING_ROWS))
