"""The fair price of an impression: the paced bid times the chance of what it is a bid for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from autobid.errors import InputError
from autobid.models.ctr.model import ClickModel


@dataclass(frozen=True)
class FairPrice:
    probability: float
    """Of a click, or of a conversion under CPA billing."""
    price: float
    """The most that this impression is worth, in the bid's unit."""
    cpm: float
    """The same for a thousand such impressions, which is how exchanges take bids."""


@dataclass(frozen=True)
class Pricer:
    clicks: ClickModel | None = None
    conversions: ClickModel | None = None
    """A model trained on impressions, with conversions as its label."""

    def price(
        self, bid: float, features: Mapping[str, object], billing: str = "cpc"
    ) -> FairPrice:
        """A paced bid is per click under `cpc` and `cpm` billing, per conversion under `cpa`."""
        if not (math.isfinite(bid) and bid >= 0):
            raise InputError(
                f"The bid is {bid}, but must be a number that is 0 or more."
            )
        chance = self._model(billing).predict_one(features)
        return FairPrice(chance, bid * chance, 1000 * bid * chance)

    def _model(self, billing: str) -> ClickModel:
        if billing not in ("cpc", "cpm", "cpa"):
            raise InputError(
                f"The billing is {billing!r}, but must be cpc, cpm or cpa."
            )
        model, outcome = (
            (self.conversions, "conversion")
            if billing == "cpa"
            else (self.clicks, "click")
        )
        if model is None:
            raise InputError(
                f"A bid under {billing} billing is per {outcome}, and there is no {outcome} model. "
                f"Train one with {outcome}s as its label."
            )
        return model
