"""Ridge regression that learns from the data how much to shrink each group of terms.

The penalties maximise the marginal likelihood, so a column that says nothing costs little, and a
rare category stays near the average.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from autobid.core.base.arrays import Floats, Ints
from autobid.models.forecast.columns import Encoded

_ROUNDS = 8
# A weak prior on the size of a term, against the noise. It keeps a group from vanishing by chance.
_PRIOR_TERMS = 0.3
_PRIOR_VARIANCE = 0.003


@dataclass(frozen=True)
class Design:
    """A row for each observation: a constant, the dense terms, then the sparse ones."""

    dense: Floats
    levels: sparse.csr_array

    @classmethod
    def of(cls, encoded: Encoded) -> "Design":
        rows = encoded.dense.shape[1]
        blocks = [
            sparse.csr_array((rows, 0)),
            *(table[found] for found, table in encoded.labels),
        ]
        return cls(
            np.column_stack([np.ones(rows), encoded.dense.T]),
            sparse.hstack(blocks, format="csr"),
        )

    def take(self, rows: Ints) -> "Design":
        return Design(self.dense[rows], self.levels[rows])

    def times(self, terms: Floats) -> Floats:
        split = self.dense.shape[1]
        product: Floats = self.dense @ terms[:split] + self.levels @ terms[split:]
        return product

    def sums(self, targets: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The weighted products of the terms with each other, and with the targets."""
        dense = self.dense * weights[:, None]
        weighted = targets * weights[:, None]
        across = self.levels.T @ dense
        among = (self.levels.T @ (self.levels * weights[:, None])).toarray()
        gram = np.block([[dense.T @ self.dense, across.T], [across, among]])
        return gram, np.vstack([self.dense.T @ weighted, self.levels.T @ weighted])


def solve(gram: Floats, moments: Floats, penalties: Floats) -> Floats:
    return np.linalg.solve(gram + np.diag(penalties), moments).astype(np.float64)


def learn_penalties(
    gram: Floats, moments: Floats, targets: Floats, weights: Floats, groups: Ints
) -> Floats:
    """A penalty for each term, shared by the targets. `groups` leaves out the free constant."""
    squares = weights @ targets**2
    penalties = np.concatenate([[1e-9], np.full(len(groups), 10.0)])
    for _ in range(_ROUNDS):
        inverse = np.linalg.inv(gram + np.diag(penalties))
        terms = inverse @ moments
        determined = 1 - penalties * np.diag(inverse)
        left = squares - (terms * moments).sum(axis=0) - penalties @ terms**2
        noise = np.maximum(left / max(len(weights) - determined.sum(), 1), 1e-6)
        sizes = np.bincount(groups, (terms[1:] ** 2 / noise).mean(axis=1))
        counts = np.bincount(groups, determined[1:])
        by_group = (counts + _PRIOR_TERMS) / (sizes + _PRIOR_TERMS * _PRIOR_VARIANCE)
        penalties[1:] = by_group[groups].clip(1e-3)
    return penalties


def apply(encoded: Encoded, terms: Floats) -> Floats:
    """`Design.of(encoded).times(terms).T`, without building the design."""
    split = 1 + len(encoded.dense)
    total: Floats = (
        terms[0, :, None] + terms[1:split].T.astype(np.float32) @ encoded.dense
    )
    for found, table in encoded.labels:
        effects = table @ terms[split : split + table.shape[1]]
        total += effects.T.take(found, axis=1)
        split += table.shape[1]
    return total
