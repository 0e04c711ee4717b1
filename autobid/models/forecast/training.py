"""Choosing how to learn from the campaigns at hand."""

import numpy as np

from autobid.errors import InputError
from autobid.models.forecast.columns import learn_columns
from autobid.models.forecast.curve_fit import fit_curves
from autobid.models.forecast.history import ReportRows
from autobid.models.forecast.inputs import Examples
from autobid.models.forecast.model import Model
from autobid.models.forecast.report_fit import fit_report

FEWEST_CAMPAIGNS = 5
# A few curves among the rows of a much larger report say too little about the others' shape.
_ENOUGH_CURVES = 30


def fit(examples: Examples) -> Model:
    curves = examples.curves
    report = examples.report
    singles = np.unique(report.campaign[report.clicks > 0])
    if (usable := len(curves.campaign) + len(singles)) < FEWEST_CAMPAIGNS:
        raise InputError(
            f"Only {usable} campaigns have features, spend and clicks. "
            f"Training needs {FEWEST_CAMPAIGNS}."
        )
    features = examples.features
    columns = learn_columns(
        features[np.union1d(curves.campaign, report.campaign)].drop("campaign_id")
    )
    if len(curves.campaign) >= max(FEWEST_CAMPAIGNS, min(_ENOUGH_CURVES, len(singles))):
        return fit_curves(columns, features, curves, report)
    if len(curves.campaign):
        spend = curves.spend[curves.last] / 4
        report = ReportRows(
            np.concatenate([report.campaign, curves.campaign]),
            np.concatenate([report.spend, spend]),
            np.concatenate([report.clicks, curves.clicks_at(spend[:, None])[:, 0]]),
        )
    return fit_report(columns, features, report)
