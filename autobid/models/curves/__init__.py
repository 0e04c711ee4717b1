"""Spend curves and weekly traffic shapes from an auction log."""

from autobid.models.curves.builder import CurveBuilder
from autobid.models.curves.summary import CurveSummary

__all__ = ["CurveBuilder", "CurveSummary"]
