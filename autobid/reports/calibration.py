"""The calibration check as figures and a page."""

from typing import TYPE_CHECKING

import numpy as np
from markupsafe import Markup

from autobid.reports.charts import GREY, Axis, Series, chart
from autobid.reports.pages import Section, page

if TYPE_CHECKING:
    from autobid.models.ctr import Check


def figures(check: "Check") -> dict[str, str]:
    return {
        "Rows": f"{check.rows:,}",
        "Log loss": f"{check.log_loss:.5g}",
        "Log loss of a constant": f"{check.constant_log_loss:.5g}",
        "AUC": "undefined" if check.auc is None else f"{check.auc:.4f}",
        "χ² of shares": f"{check.chi_square:,.1f}",
        "Ψ": "undefined" if check.psi is None else f"{check.psi:.3g}",
        "χ² with scale": f"{check.scale_chi_square:,.1f}",
        "p": f"{check.p_value:.2g}",
    }


def bin_rows(check: "Check") -> list[dict[str, str]]:
    return [
        {
            "Rows": f"{one.rows:,.0f}",
            "Predicted rate": f"{100 * one.expected_clicks / one.rows:.3g}%",
            "Observed rate": f"{100 * one.clicks / one.rows:.3g}%",
            "Predicted clicks": f"{one.expected_clicks:,.1f}",
            "Clicks": f"{one.clicks:,.0f}",
        }
        for one in check.bins
    ]


def calibration_chart(check: "Check") -> Markup:
    rows = np.array([one.rows for one in check.bins])
    expected = np.array([one.expected_clicks for one in check.bins])
    clicks = np.array([one.clicks for one in check.bins])
    variance = np.array([one.variance for one in check.bins])
    predicted = expected / rows
    chance = 2 * np.sqrt(variance) / rows
    lowest = np.maximum(predicted - chance, 0)
    series = [
        Series("Observed", predicted, clicks / rows, "points"),
        Series("Perfect", [0, predicted[-1]], [0, predicted[-1]], color=GREY),
        Series("Chance (95%)", predicted, predicted + chance, dashed=True, color=GREY),
        Series("", predicted, lowest, dashed=True, color=GREY),
    ]
    x = Axis("predicted click rate", "percent", low=0)
    y = Axis("observed click rate", "percent", low=0)
    return chart("Calibration", series, x, y)


def calibration_page(check: "Check") -> str:
    summary = Section(
        text=check.verdict, figures=figures(check), charts=[calibration_chart(check)]
    )
    return page("Click model check", [summary, Section("By bin", rows=bin_rows(check))])
