"""A simulated marketplace of local businesses that differ by category, place and rating.

Three months of 30 days each bring new advertisers: the first only leaves a history, the second is
for training and the third for testing. Each advertiser has a weighted sample of the auctions it
could enter, against rivals from its own place and trade. Its spend curve and its log both come from
that sample.
"""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import polars as pl

from autobid.core.base.arrays import Floats, Ints
from autobid.core.base.instants import DAY_US
from autobid_sim.fleet import COMMON_BUDGETS

MONTHS = 3
FIRST_DAY_US = int(datetime(2027, 3, 1, tzinfo=UTC).timestamp()) * 1_000_000
MONTH_US = 30 * DAY_US

_MOST_RIVALS = 8
_CURVE_POINTS = 24


@dataclass(frozen=True)
class Shape:
    """What sets one marketplace apart. Spreads are standard deviations of logarithms."""

    trades: int = 8
    categories_per_trade: int = 8
    places: int = 30
    slots: int = 2
    first_price: bool = False
    typical_bid: float = 6.0
    reserve: float = 0.5
    typical_clicks: float = 400.0
    rivals: float = 4.5
    price_spread: float = 0.5
    volume_spread: float = 0.5
    local_spread: float = 0.15
    relevance_spread: float = 0.45
    rating_effect: float = 0.15
    rating_threshold_effect: float = 0.0
    drift_per_month: float = 0.03
    unexplained: float = 0.22


LOCAL = Shape()
# One slot at first price, many thin places, strong local quirks and a badge for high ratings.
CLASSIFIEDS = Shape(
    trades=4,
    categories_per_trade=25,
    places=80,
    slots=1,
    first_price=True,
    typical_bid=1.5,
    reserve=0.2,
    typical_clicks=900.0,
    rivals=3.0,
    price_spread=0.35,
    volume_spread=0.8,
    local_spread=0.3,
    relevance_spread=0.7,
    rating_effect=0.05,
    rating_threshold_effect=0.4,
    drift_per_month=0.05,
    unexplained=0.25,
)
SHAPES = {"local": LOCAL, "classifieds": CLASSIFIEDS}


@dataclass(frozen=True)
class Market:
    """Advertisers, and for each a row of auctions in order of price."""

    shape: Shape
    businesses: pl.DataFrame
    category_tree: pl.DataFrame
    month: Ints
    budget: Floats
    pctr: Floats
    price: Floats
    weight: Floats  # how many auctions in 30 days each sampled one stands for

    @property
    def clicks(self) -> Floats:
        """Clicks in 30 days at a bid of each auction's price."""
        return np.cumsum(self.pctr, axis=1) * self.weight[:, None]

    @property
    def spend(self) -> Floats:
        """Spend in 30 days at a bid of each auction's price."""
        if self.shape.first_price:
            return self.clicks * self.price
        return np.cumsum(self.pctr * self.price, axis=1) * self.weight[:, None]

    def campaigns(self) -> pl.DataFrame:
        """The public campaigns table."""
        start = pl.Series("start", FIRST_DAY_US + self.month * MONTH_US).cast(
            pl.Datetime("us", "UTC")
        )
        return self.businesses.select(
            "campaign_id",
            "market",
            start,
            budget=self.budget,
            period=pl.lit("rolling_30d"),
        )

    def curves(self) -> pl.DataFrame:
        """The public curves table, from each advertiser's cheapest auctions to its dearest."""
        samples = self.price.shape[1]
        share = np.sin(np.linspace(0, np.pi / 2, _CURVE_POINTS)) ** 2
        points = np.unique(np.rint(share * (samples - 1)).astype(np.int64))
        rows = np.repeat(np.arange(len(self.month)), len(points))
        return pl.DataFrame(
            {
                "campaign_id": self.businesses["campaign_id"].gather(rows),
                "bid": self.price[:, points].ravel(),
                "spend": self.spend[:, points].ravel(),
                "clicks": self.clicks[:, points].ravel(),
            }
        ).unique(["campaign_id", "bid"], keep="last", maintain_order=True)

    def auctions(self, seed: int = 0) -> pl.DataFrame:
        """The public auction log: each advertiser's month, at the bid that spends its budget."""
        count, samples = self.price.shape
        affordable = (
            (self.spend < self.budget[:, None]).sum(axis=1).clip(max=samples - 1)
        )
        rows = np.repeat(np.arange(count), samples)
        within_us = np.random.default_rng(seed).integers(0, MONTH_US, len(rows))
        time_us = FIRST_DAY_US + self.month[rows] * MONTH_US + within_us
        return pl.DataFrame(
            {
                "time": pl.Series(time_us).cast(pl.Datetime("us", "UTC")),
                "campaign_id": self.businesses["campaign_id"].gather(rows),
                "pctr": self.pctr.ravel(),
                "price": self.price.ravel(),
                "bid": self.price[np.arange(count), affordable][rows],
                "weight": self.weight[rows],
            }
        ).sort("time")


def simulate_market(
    shape: Shape, per_month: int, seed: int, samples: int = 200, hidden_seed: int = 0
) -> Market:
    """Draw a marketplace. `hidden_seed` redraws only what no feature can explain."""
    rng = np.random.default_rng(seed)
    count = per_month * MONTHS
    categories = shape.trades * shape.categories_per_trade
    month = np.repeat(np.arange(MONTHS), per_month)
    category = _popular(rng, categories, count)
    place = _popular(rng, shape.places, count)
    trade = category % shape.trades
    second = np.where(
        rng.random(count) < 0.3,
        trade + shape.trades * rng.integers(0, shape.categories_per_trade, count),
        -1,
    )
    second[second == category] = -1
    rating = np.clip(np.rint(rng.normal(3.8, 0.8, count) * 2) / 2, 1, 5)
    reviews = np.floor(rng.lognormal(2.8, 1.3, count)).astype(np.int64)

    def effect(spread: float, local_spread: float) -> Floats:
        by_trade = rng.normal(0, spread, shape.trades)
        by_category = rng.normal(0, spread / 2, categories)
        by_place = rng.normal(0, spread / 2, shape.places)
        quirk = rng.normal(0, local_spread, (shape.places, shape.trades))
        drift = rng.normal(0, shape.drift_per_month, (MONTHS, shape.trades)).cumsum(
            axis=0
        )
        own = np.where(
            second < 0,
            by_category[category],
            (by_category[category] + by_category[second]) / 2,
        )
        total: Floats = (
            by_trade[trade]
            + own
            + by_place[place]
            + quirk[place, trade]
            + drift[month, trade]
        )
        return total

    value = shape.typical_bid * np.exp(effect(shape.price_spread, shape.local_spread))
    volume = (
        effect(shape.volume_spread, shape.local_spread)
        - 0.3 * np.log(1 + place)
        + 0.3 * (second >= 0)
    )
    ctr = 0.02 * np.exp(effect(0.25, 0.05))
    crowd = shape.rivals * np.exp(effect(0.15, 0.1))
    budgets, shares = np.array(list(COMMON_BUDGETS.items()), np.float64).T
    budget = budgets[rng.choice(len(budgets), count, p=shares / shares.sum())]
    stars = np.where(reviews > 0, rating - 3.8, -0.5)
    merit = shape.rating_effect * stars + 0.05 * np.log1p(reviews) - 0.15
    merit += shape.rating_threshold_effect * (stars > 0.5)
    boldness = rng.normal(0, 0.3, count)

    hidden = np.random.default_rng([seed, hidden_seed + 1])
    quality = np.exp(merit + hidden.normal(0, shape.unexplained, count))
    volume += 0.1 * np.log1p(reviews) + hidden.normal(0, shape.unexplained, count)
    strength = np.exp(boldness) * quality
    to_beat = _scores_to_beat(
        hidden, shape, place * shape.trades + trade, crowd, strength, samples
    )
    relevance = quality[:, None] * hidden.lognormal(
        0, shape.relevance_spread, (count, samples)
    )
    price = np.maximum(value[:, None] * to_beat / relevance, shape.reserve)
    order = np.argsort(price, axis=1)
    category_tree = {
        "category": [f"category{index}" for index in range(categories)],
        "parent": [f"trade{index % shape.trades}" for index in range(categories)],
    }
    return Market(
        shape=shape,
        businesses=_businesses(category, second, place, rating, reviews),
        category_tree=pl.DataFrame(category_tree),
        month=month,
        budget=budget,
        pctr=np.minimum(ctr[:, None] * np.take_along_axis(relevance, order, axis=1), 1),
        price=np.take_along_axis(price, order, axis=1),
        weight=shape.typical_clicks / 0.02 * np.exp(volume) / samples,
    )


def _popular(rng: np.random.Generator, choices: int, count: int) -> Ints:
    """Draw choices of which a few are common and many are rare."""
    popularity = np.arange(1, choices + 1) ** -0.8
    return rng.choice(choices, count, p=popularity / popularity.sum())


def _scores_to_beat(
    rng: np.random.Generator,
    shape: Shape,
    cell: Ints,
    crowd: Floats,
    strength: Floats,
    samples: int,
) -> Floats:
    """The score that takes each auction's last slot among rivals of one cell; 0 if it is open."""
    order = np.argsort(cell, kind="stable")
    first: Ints = np.searchsorted(cell[order], cell)
    size: Ints = np.bincount(cell)[cell]
    own_rank: Ints = np.argsort(order) - first
    best = np.zeros((shape.slots, len(cell), samples))
    each = (len(cell), samples)
    for _ in range(_MOST_RIVALS):
        step: Ints = 1 + (rng.random(each) * (size - 1)[:, None]).astype(np.int64)
        rival = order[first[:, None] + np.mod(own_rank[:, None] + step, size[:, None])]
        # An advertiser that is alone in its cell meets chains that advertise everywhere.
        score = np.where(size[:, None] > 1, strength[rival], 1.0)
        score *= rng.lognormal(0, shape.relevance_spread, score.shape)
        score *= rng.random(score.shape) < (crowd / _MOST_RIVALS)[:, None]
        for slot in best:
            slot[:], score = np.maximum(slot, score), np.minimum(slot, score)
    last_slot: Floats = best[-1]
    return last_slot


def _businesses(
    category: Ints, second: Ints, place: Ints, rating: Floats, reviews: Ints
) -> pl.DataFrame:
    drawn = pl.DataFrame(
        {
            "first": category,
            "second": second,
            "place": place,
            "rating": rating,
            "review_count": reviews,
        }
    )
    return drawn.with_row_index().select(
        campaign_id=pl.format("business{}", "index"),
        market=pl.format("place{}", "place"),
        categories=pl.when(pl.col("second") < 0)
        .then(pl.format("category{}", "first"))
        .otherwise(pl.format("category{}|category{}", "first", "second")),
        rating=pl.when(pl.col("review_count") > 0).then("rating"),
        review_count="review_count",
    )
