"""Money is integer micros of a campaign's currency."""

import polars as pl

MICROS = 1_000_000
UNLIMITED_MICROS = 2**61
"""Above every budget, and three such amounts still add up within 64 bits."""


def in_currency(micros: pl.Series) -> pl.Series:
    """The amounts in whole units, under their name less `_micros`."""
    # Divided by numpy: polars multiplies by a millionth, and turns 0.1 into 0.09999999999999999.
    amounts = micros.to_numpy() / MICROS
    return pl.Series(micros.name.removesuffix("_micros"), amounts, nan_to_null=True)
