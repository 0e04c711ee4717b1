"""64-bit keys for text ids, and the look-up from a key to its row or shard."""

from functools import cached_property

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from autobid.core.base.arrays import Bools, Ints, Keys

ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""Spreads numbers over all keys. Being odd, it keeps distinct numbers distinct."""

_KEY_BITS = 64
_HIGHEST_KEY = np.iinfo(np.uint64).max


def stable_hash(texts: pl.Series) -> Keys:
    """XXH3 of each text. Journals and checkpoints store these, so it can never change."""
    encoded = texts.cast(pl.Binary).to_list()
    return np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64, len(texts))


def shard_of(keys: Keys, shards: int) -> Keys:
    return keys % np.uint64(shards)


class KeyIndex:
    """Finds rows by key. Keys are uniform, so their top bits say almost where they sort."""

    def __init__(self, keys: Keys) -> None:
        order = np.argsort(keys)
        bucket_bits = len(keys).bit_length() + 1
        self._shift = np.uint64(_KEY_BITS - bucket_bits)
        # The last entry stops every probe.
        self._keys = np.append(keys[order], _HIGHEST_KEY)
        self._rows = np.append(order, -1)
        sizes = np.bincount(self._buckets(keys), minlength=1 << bucket_bits)
        self._starts = (np.cumsum(sizes) - sizes).astype(np.int32)

    def rows(self, keys: Keys) -> Ints:
        """The row of each key, or -1."""
        at = self._starts.take(self._buckets(keys), mode="clip").astype(np.int64)
        found = self._keys.take(at)
        behind = np.flatnonzero(found < keys)
        while behind.size:
            at[behind] += 1
            found[behind] = self._keys.take(at[behind])
            behind = behind[found[behind] < keys[behind]]
        rows: Ints = self._rows.take(at)
        rows[found != keys] = -1
        return rows

    def may_hold(self, keys: Keys) -> Bools:
        """Quickly false for most keys that a small index lacks, and true for all that it has."""
        return self._sieve.take(keys.astype(np.uint16))

    @cached_property
    def _sieve(self) -> Bools:
        """Which endings of 16 bits occur. It fits the processor's cache."""
        sieve = np.zeros(np.iinfo(np.uint16).max + 1, np.bool_)
        sieve[self._keys.astype(np.uint16)] = True
        return sieve

    def rows_or_next(self, keys: Keys) -> Ints:
        """As `rows`, but distinct keys that are new get the rows after the last."""
        rows = self.rows(keys)
        new = np.flatnonzero(rows < 0)
        size = len(self._rows) - 1
        rows[new] = size + np.arange(new.size)
        return rows

    def _buckets(self, keys: Keys) -> Ints:
        return (keys >> self._shift).view(np.int64)
