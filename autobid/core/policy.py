"""The few choices that an operator may make. The control law itself has nothing to tune."""

from dataclasses import dataclass

from autobid.errors import InputError


@dataclass(frozen=True)
class Policy:
    step_ratio: float = 1.25
    """The most that one tick multiplies or divides a bid by."""
    deadband: float = 0.02
    """A smaller relative change is not worth a write to the index."""
    prorate: bool = True
    """Give a period that is cut short its share of the budget, by local days."""
    remember_days: int = 35
    """How long charges are kept to recognize repeats. An older one is set aside."""
    bid_increment_micros: int = 1
    """Bids are multiples of this: 10,000 gives whole cents."""
    require_opening_spend: bool = False
    """Keep a campaign in shadow while the spend from before the first event is unknown."""
    max_waiting_charges: int = 1_000_000
    """How many charges may wait for campaigns that are not known yet."""

    def __post_init__(self) -> None:
        for name, valid, rule in (
            ("step_ratio", self.step_ratio > 1, "above 1"),
            (
                "deadband",
                0 <= self.deadband < self.step_ratio - 1,
                "from 0 to below step_ratio - 1",
            ),
            ("remember_days", self.remember_days >= 2, "2 or more"),
            ("bid_increment_micros", self.bid_increment_micros >= 1, "1 or more"),
            ("max_waiting_charges", self.max_waiting_charges >= 0, "0 or more"),
        ):
            if not valid:
                raise InputError(
                    f"The setting {name} is {getattr(self, name)}; it must be {rule}."
                )
