"""What the model remembers of each feature column, and how features become numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from autobid.core.base.arrays import Bools, Floats, Ints
from autobid.tables.numbers import EMPTY_CELLS

Singles = NDArray[np.float32]
Lookup = tuple[Ints, sparse.csr_array]

TAG_SEPARATOR = "|"

# The linear model inverts a matrix with a row for each level, so rarer ones count as unseen.
_MOST_LEVELS = 1500
_MOST_CROSS_LEVELS = 700
_MOST_CROSSED = 5
_MOST_COMBINATIONS = 250_000
_MOST_TREE_TAGS = 32
# A column of whole numbers may hold codes if its values come up this often on average.
_ROWS_PER_CODE = 4
_MOST_CODES = 300
_USUAL_SHARE = 0.02


@dataclass(frozen=True)
class Number:
    """A numeric column, held within the range seen. A skewed one is read as log(x + offset)."""

    name: str
    low: float
    high: float
    offset: float | None
    mean: float
    spread: float
    often_missing: bool

    def standardise(self, values: Singles, out: Singles) -> None:
        np.clip(values, self.low, self.high, out=out)
        if self.offset is not None:
            np.log(np.add(out, self.offset, out=out), out=out)
        out -= self.mean
        out /= self.spread


@dataclass(frozen=True)
class Category:
    """A column of labels, most frequent first. With `tags`, a cell may hold several."""

    name: str
    levels: list[str]
    tags: bool
    coded: bool  # whole numbers, which are also read as a Number
    often_missing: bool

    @property
    def tree_width(self) -> int:
        """Trees see a flag for each common tag, or a label's rank.

        XGBoost's own categorical splits are no more accurate beside the linear model, and predict
        slowly.
        """
        return (
            min(len(self.levels), _MOST_TREE_TAGS) if self.tags else int(not self.coded)
        )

    def lookup(self, cells: pl.Series) -> Lookup:
        """Each cell's row in a table of the levels it holds; none if it has no known level."""
        distinct = cells.drop_nulls().unique(maintain_order=True)
        if self.coded:
            rows = cells.replace_strict(
                distinct, np.arange(len(distinct)), default=None
            )
        else:
            rows = cells.cast(pl.Enum(distinct)).to_physical()
        pairs = (
            _labels(distinct)
            .cast({"level": pl.Enum(self.levels)}, strict=False)
            .drop_nulls()
        )
        held = (
            np.ones(len(pairs)),
            (pairs["index"].to_numpy(), pairs["level"].to_physical().to_numpy()),
        )
        table = sparse.csr_array(held, shape=(len(distinct) + 1, len(self.levels)))
        return rows.cast(pl.Int64).fill_null(len(distinct)).to_numpy(), table


@dataclass(frozen=True)
class Cross:
    """Combinations of labels from a few columns. `members` are places among the categories."""

    members: list[int]
    levels: list[int]

    def lookup(self, labels: Sequence[Lookup]) -> Lookup:
        count = len(self.levels)
        combined = _combine([labels[member] for member in self.members])
        rows = np.full(self.levels[-1] + 2, count)
        rows[self.levels] = np.arange(count)
        return rows.take(combined, mode="clip"), sparse.eye_array(
            count + 1, count
        ).tocsr()


@dataclass(frozen=True)
class Encoded:
    """Features as numbers, with campaigns along the last axis.

    `dense` has each number, then their squares, then whether it is missing, for those that often
    are. `surprising` has a row for each number and category: unknown here, though seldom in
    training.
    """

    dense: Singles
    labels: list[Lookup]
    trees: Singles
    surprising: Bools


@dataclass(frozen=True)
class FeatureColumns:
    numbers: list[Number]
    categories: list[Category]
    crosses: list[Cross]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(column.name for column in self._all))

    @property
    def _all(self) -> list[Number | Category]:
        return [*self.numbers, *self.categories]

    @property
    def tree_width(self) -> int:
        return len(self.numbers) + sum(column.tree_width for column in self.categories)

    def owners(self) -> Ints:
        """For each linear term, its column's place among numbers, categories and crosses."""
        count = len(self.numbers)
        gaps = [
            index for index, column in enumerate(self.numbers) if column.often_missing
        ]
        labelled: list[Category | Cross] = [*self.categories, *self.crosses]
        levels = [
            count + index
            for index, column in enumerate(labelled)
            for _ in column.levels
        ]
        return np.array([*range(count), *range(count), *gaps, *levels], np.int64)

    def groups(self) -> Ints:
        """Terms that are shrunk alike: all of a column's, but a number's slope stands apart."""
        groups = self.owners() + len(self.numbers)
        groups[: len(self.numbers)] = np.arange(len(self.numbers))
        return groups

    def encode(self, features: pl.DataFrame) -> Encoded:
        """`features` has Float64 for each number, and String for the other columns."""
        count = len(self.numbers)
        rows = len(features)
        usual = np.array([column.often_missing for column in self._all], np.bool_)
        trees = np.empty((self.tree_width, rows), np.float32)
        dense = np.empty((2 * count + usual[:count].sum(), rows), np.float32)
        unknown = np.empty((len(usual), rows), np.bool_)
        for index, number in enumerate(self.numbers):
            trees[index] = features[number.name].to_numpy()
            number.standardise(trees[index], out=dense[index])
            np.copyto(dense[index], 0, where=np.isnan(dense[index], out=unknown[index]))
        np.square(dense[:count], out=dense[count : 2 * count])
        dense[2 * count :] = unknown[:count][usual[:count]]
        labels = [column.lookup(features[column.name]) for column in self.categories]
        filled = count
        for index, (column, (found, table)) in enumerate(
            zip(self.categories, labels, strict=True), count
        ):
            unknown[index] = (np.diff(table.indptr) == 0)[found]
            width = column.tree_width
            if column.tags:
                trees[filled : filled + width] = (
                    table[:, :width].toarray().T.astype(np.float32)[:, found]
                )
            elif width:
                trees[filled] = _codes(table, np.nan)[found]
            filled += width
        unknown[usual] = False
        return Encoded(
            dense,
            labels + [cross.lookup(labels) for cross in self.crosses],
            trees,
            unknown,
        )


def learn_columns(features: pl.DataFrame) -> FeatureColumns:
    """Describe the Float64 and String columns that can tell campaigns apart."""
    numbers = []
    counted = []
    for cells in features:
        if cells.dtype == pl.String:
            tags = bool(cells.str.contains(TAG_SEPARATOR, literal=True).any())
            counted.append((Category(cells.name, [], tags, False, False), cells))
        elif (values := cells.drop_nulls()).n_unique() > 1:
            numbers.append(
                _learn_number(
                    cells.name, values.to_numpy(), cells.null_count() / len(cells)
                )
            )
            if _may_be_codes(values):
                counted.append((Category(cells.name, [], False, True, False), values))
    categories = []
    labels = []
    for (blank, _), levels in zip(
        counted, _frequent_levels([labels for _, labels in counted]), strict=True
    ):
        if levels:
            column = replace(blank, levels=levels)
            found, table = column.lookup(features[column.name])
            labels.append((found, table))
            unknown_share = (np.diff(table.indptr) == 0)[found].mean()
            categories.append(
                replace(column, often_missing=bool(unknown_share > _USUAL_SHARE))
            )
    return FeatureColumns(numbers, categories, _learn_crosses(categories, labels))


def _learn_crosses(
    categories: Sequence[Category], labels: Sequence[Lookup]
) -> list[Cross]:
    """Pairs and then triples of columns, text and the coarsest first, while there is room."""
    ranked = sorted(
        (column.coded, len(column.levels), index)
        for index, column in enumerate(categories)
    )
    coarsest = [index for _, levels, index in ranked if levels > 1][:_MOST_CROSSED]
    crosses = []
    room = _MOST_CROSS_LEVELS
    for members in (*combinations(coarsest, 2), *combinations(coarsest, 3)):
        levels, counts = np.unique(
            _combine([labels[member] for member in members]), return_counts=True
        )
        if (
            0 < len(levels := levels[counts > 1]) <= room
            and levels[-1] < _MOST_COMBINATIONS
        ):
            crosses.append(Cross(list(members), levels.tolist()))
            room -= len(levels)
    return crosses


def _codes(table: sparse.csr_array, unknown: float) -> Floats:
    """Each row's most frequent level. Among a category and its ancestors, that is the root."""
    first = np.append(table.sorted_indices().indices, 0)[table.indptr[:-1]]
    return np.where(np.diff(table.indptr) > 0, first, unknown)


def _combine(labels: Sequence[Lookup]) -> Ints:
    codes = [
        _codes(table, table.shape[1]).astype(np.int64)[found] for found, table in labels
    ]
    return np.ravel_multi_index(codes, [table.shape[1] + 1 for _, table in labels])


def _labels(cells: pl.Series) -> pl.DataFrame:
    """The `index` of a cell and a `level` for each label in it, whatever its case and padding."""
    level = pl.col("level")
    return (
        pl.LazyFrame({"level": cells})
        .with_row_index()
        .with_columns(level.cast(pl.String).str.to_lowercase().str.split(TAG_SEPARATOR))
        .explode("level")
        .with_columns(level.str.strip_chars())
        .filter(~level.is_in(EMPTY_CELLS))
        .unique(maintain_order=True)
        .collect()
    )


def _may_be_codes(values: pl.Series) -> bool:
    whole = bool((values == values.round()).all())
    return whole and 2 < values.n_unique() <= min(
        len(values) / _ROWS_PER_CODE, _MOST_CODES
    )


def _frequent_levels(columns: Sequence[pl.Series]) -> list[list[str]]:
    """Each column's labels that come up more than once, as far as there is room for them."""
    counts = []
    for cells in columns:
        distinct = cells.rename("cell").drop_nulls().value_counts()
        labels = _labels(distinct["cell"])
        totals = (
            labels.with_columns(distinct["count"].gather(labels["index"]))
            .group_by("level")
            .sum()
        )
        counts.append(totals.sort("count", "level", descending=[True, False]))
    ranked = np.sort(
        np.concatenate(
            [np.ones(_MOST_LEVELS + 1), *(table["count"] for table in counts)]
        )
    )
    return [
        table.filter(pl.col("count") > ranked[-_MOST_LEVELS - 1])["level"].to_list()
        for table in counts
    ]


def _learn_number(name: str, values: Floats, missing_share: float) -> Number:
    low = float(values.min())
    high = float(values.max())
    offset = None
    if low >= 0:
        shift = 0.0 if low > 0 else float(np.quantile(values[values > 0], 0.05))
        if _skew(logs := np.log(values + shift)) < _skew(values):
            values = logs
            offset = shift
    return Number(
        name,
        low,
        high,
        offset,
        float(values.mean()),
        float(values.std()),
        missing_share > _USUAL_SHARE,
    )


def _skew(values: Floats) -> float:
    centred = values - values.mean()
    return abs(float((centred * centred * centred).mean() / centred.std() ** 3))
