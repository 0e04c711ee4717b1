"""Simulated ad reports of under 1,000 rows: each ad's spend, its clicks and a few labels."""

from dataclasses import dataclass

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Style:
    """How a report's costs come about. Spreads are standard deviations of log cost per click."""

    rows: int = 950
    cpc: float = 1.4
    levels: tuple[int, ...] = (3, 4, 2, 40)
    effect: float = 0.07
    interaction: float = 0.03
    unexplained: float = 0.04
    click_spread: float = 0.12
    dearer_with_spend: float = 0.0
    billed_per_click: bool = True
    typical_spend: float = 10.0


STYLES = {
    "steady": Style(),
    "varied": Style(
        rows=700,
        cpc=0.5,
        levels=(6, 12, 25),
        effect=0.35,
        unexplained=0.2,
        click_spread=0.5,
    ),
    "interacting": Style(levels=(3, 4, 2, 8), effect=0.05, interaction=0.2),
    "per impression": Style(
        rows=800, cpc=0.8, effect=0.2, unexplained=0.2, billed_per_click=False
    ),
    "rising": Style(rows=500, effect=0.15, unexplained=0.1, dearer_with_spend=0.12),
    "falling": Style(effect=0.1, dearer_with_spend=-0.03),
    "no signal": Style(rows=600, effect=0.0, interaction=0.0, unexplained=0.15),
    "tiny": Style(rows=120, levels=(3, 4, 10), effect=0.2, unexplained=0.1),
}


def simulate_report(style: Style, seed: int) -> pl.DataFrame:
    """campaign_id, labels (alternately integer codes and text), spend and clicks."""
    rng = np.random.default_rng(seed)
    labels = [
        rng.choice(count, style.rows, p=rng.dirichlet(np.full(count, 2.0)))
        for count in style.levels
    ]
    log_cpc = np.log(style.cpc) + rng.normal(0, style.unexplained, style.rows)
    for index, (label, count) in enumerate(zip(labels, style.levels, strict=True)):
        log_cpc += rng.normal(0, style.effect, count)[label]
        log_cpc += rng.normal(0, style.interaction, (count, style.levels[index - 1]))[
            label, labels[index - 1]
        ]
    size = rng.normal(0, 1, style.levels[0])[labels[0]] + rng.normal(0, 1.6, style.rows)
    offered = np.minimum(
        style.typical_spend * np.exp(size), rng.uniform(300, 700, style.rows)
    )
    cpc = np.exp(log_cpc) * (offered / style.typical_spend) ** style.dearer_with_spend
    clicks = rng.poisson(offered / cpc)
    shape = style.click_spread**-2
    spend = (
        rng.gamma(clicks * shape, cpc / shape) if style.billed_per_click else offered
    )
    columns = {
        f"label{index}": [f"kind {value}" for value in label]
        if index % 2 == 0
        else rng.permutation(200)[label]
        for index, label in enumerate(labels)
    }
    ids = [f"ad{row}" for row in range(style.rows)]
    return pl.DataFrame(
        {"campaign_id": ids, **columns, "spend": spend.round(2), "clicks": clicks}
    )
