"""64-bit keys for text ids, and the look-up from a key to its row."""

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from autobid.core.base.arrays import Ints, Keys


def stable_hash(texts: pl.Series) -> Keys:
    """XXH3 of each text. Journals and checkpoints store these, so the function can never change."""
    return np.fromiter(
        map(xxh3_64_intdigest, texts.cast(pl.Binary).to_list()), np.uint64, len(texts)
    )


class KeyIndex:
    """Finds rows by key. Keys are uniform, so their top bits say almost exactly where they sort."""

    def __init__(self, keys: Keys) -> None:
        order = np.argsort(keys)
        bits = len(keys).bit_length() + 1
        self._shift = np.uint64(64 - bits)
        # The last entry stops every probe.
        self._keys = np.append(keys[order], np.iinfo(np.uint64).max)
        self._rows = np.append(order, -1)
        sizes = np.bincount((keys >> self._shift).view(np.int64), minlength=1 << bits)
        self._starts = (np.cumsum(sizes) - sizes).astype(np.int32)

    def rows(self, keys: Keys) -> Ints:
        """The row of each key, or -1."""
        at = self._starts.take(
            (keys >> self._shift).view(np.int64), mode="clip"
        ).astype(np.int64)
        found = self._keys.take(at)
        behind = np.flatnonzero(found < keys)
        while behind.size:
            at[behind] += 1
            found[behind] = self._keys.take(at[behind])
            behind = behind[found[behind] < keys[behind]]
        rows: Ints = self._rows.take(at)
        rows[found != keys] = -1
        return rows
