"""Clicks and cost per click at any budget for a new advertiser, and its first spend curve."""

from autobid.models.forecast.features import build_features
from autobid.models.forecast.forecaster import Forecaster

__all__ = ["Forecaster", "build_features"]
