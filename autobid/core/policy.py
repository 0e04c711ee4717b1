"""The few choices that an operator may make. The control law itself has nothing to tune."""

from dataclasses import dataclass

from autobid.core.base.stored import stored
from autobid.errors import InputError

# Yesterday's charges still arrive today, and must be recognized if they come twice.
_FEWEST_REMEMBERED_DAYS = 2
_HIGHEST_CEILING = 1e12  # as for any amount


@dataclass(frozen=True)
class Policy:
    """What `Pacer` takes as its policy, and the daemon as the `[pacing]` section."""

    step_ratio: float = stored("step_ratio", 1.25)
    """The most that one tick multiplies or divides a bid by."""
    deadband: float = stored("deadband", 0.02)
    """A smaller relative change is not worth a write to the index."""
    prorate: bool = stored("prorate", True)
    """Give a period that is cut short its share of the budget, by local days."""
    remember_days: int = stored("remember_days", 35)
    """How long charges are kept to recognize repeats. An older one is set aside."""
    bid_increment_micros: int = stored("bid_increment_micros", 1)
    """Bids are multiples of this: 10,000 gives whole cents."""
    require_opening_spend: bool = stored("require_opening_spend", False)
    """Keep a campaign in shadow while the spend from before the first event is unknown."""
    max_waiting_charges: int = stored("max_waiting_charges", 1_000_000)
    """How many charges may wait for campaigns that are not known yet."""
    bid_ceilings: dict[str, float] = stored("bid_ceilings", factory=dict)
    """By currency, the most that any campaign bids, such as `{ USD = 20, JPY = 3000 }`."""

    def __post_init__(self) -> None:
        self._require("step_ratio", self.step_ratio > 1, "above 1")
        # A band as wide as the largest step would swallow every change.
        self._require(
            "deadband",
            0 <= self.deadband < self.step_ratio - 1,
            "from 0 to below step_ratio - 1",
        )
        self._require(
            "remember_days",
            self.remember_days >= _FEWEST_REMEMBERED_DAYS,
            f"{_FEWEST_REMEMBERED_DAYS} or more",
        )
        self._require(
            "bid_increment_micros", self.bid_increment_micros >= 1, "1 or more"
        )
        self._require("max_waiting_charges", self.max_waiting_charges >= 0, "0 or more")
        self._require(
            "bid_ceilings",
            all(map(_is_ceiling, self.bid_ceilings.items())),
            "amounts above 0 by currency code, such as { USD = 20 }",
        )

    def _require(self, name: str, valid: bool, rule: str) -> None:
        if not valid:
            value = getattr(self, name)
            raise InputError(f"The setting {name} is {value}; it must be {rule}.")


def _is_ceiling(entry: tuple[str, float]) -> bool:
    currency, amount = entry
    return len(currency) == len("USD") and 0 < amount < _HIGHEST_CEILING
