"""`target_cpc`: the period's average cost per click must not end above the target."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Reals
from autobid.core.base.columns import Columns, estimate
from autobid.core.strategy import View

_CAUTION_CLICKS = 10  # so that the last few clicks need not make up for all the others
# Times the target. Clicks outside this range are poor value, whatever the average.
_LOWEST_RATIO = 0.5
_HIGHEST_RATIO = 1.25


@dataclass
class CostPerClickGoal(Columns):
    period_clicks: Reals = estimate(0.0, stored="period_clicks")

    def count(self, view: View) -> None:
        self.period_clicks = (self.period_clicks + view.seen.clicks) * ~view.new_period

    def allowed_micros(self, view: View, clicks_left: Reals) -> Reals:
        """What the clicks still expected may cost each, to bring the average to the target."""
        target_micros = view.terms.target_cpc_micros
        earned_micros = target_micros * self.period_clicks
        slack_micros = (earned_micros - view.spent_micros) * (self.period_clicks > 0)
        slack_per_click = slack_micros / (clicks_left + _CAUTION_CLICKS)
        return np.clip(
            target_micros + slack_per_click,
            _LOWEST_RATIO * target_micros,
            _HIGHEST_RATIO * target_micros,
        )
