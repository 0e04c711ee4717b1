"""The rollout that the settings ask for, and what to say when they no longer show it."""

from autobid.core.campaigns.rollout import Rollout
from autobid.service.settings.schema import Settings

LEFT_OVER = (
    "[rollout] has no markets, campaigns or percent, so the last selection is kept."
)
LEFT_OVER_FIX = "Write it down again, or set rollout.percent = 100 for everyone."

_CHOICES = {"markets", "campaigns", "percent"}


def rollout_of(settings: Settings) -> Rollout:
    chosen = settings.rollout
    # What counts is that a choice was written down: an empty list selects nobody.
    is_stated = bool(chosen.model_fields_set & _CHOICES)
    return Rollout(
        everyone=not is_stated,
        markets=chosen.markets,
        campaigns=chosen.campaigns,
        percent=chosen.percent or 0.0,
        live=settings.is_live,
        stated=is_stated,
    )
