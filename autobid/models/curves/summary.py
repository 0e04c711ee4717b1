"""How many curves a log gave, and how much of them rests on more than the log."""

import polars as pl

from autobid.models.budgets import monthly_budget

_THIN = 0.2


class CurveSummary:
    def __init__(
        self, auctions: int, days: float, campaigns: pl.DataFrame | None
    ) -> None:
        self._auctions = auctions
        self._days = days
        self._budgets = None if campaigns is None else _budgets_for_30_days(campaigns)
        self._parts: list[pl.DataFrame] = []

    def add(self, curves: pl.DataFrame) -> None:
        """Take whole curves, from `CurveBuilder.curve_batches`."""
        self._parts.append(self._by_campaign(curves))

    def _by_campaign(self, curves: pl.DataFrame) -> pl.DataFrame:
        if self._budgets is None:
            curves = curves.with_columns(budget=pl.lit(None, pl.Float64))
        else:
            ids = self._budgets["campaign_id"]
            first, last = ids.search_sorted(curves["campaign_id"].gather([0, -1]))
            nearby = self._budgets[first : last + 1]
            curves = curves.join(
                nearby, "campaign_id", how="left", maintain_order="left"
            )
        logged = (pl.col("spend") * (1 - pl.col("extrapolated"))).max()
        reached = pl.min_horizontal(pl.col("budget").first(), pl.col("spend").max())
        at_budget = (1 - logged / reached).fill_nan(0).clip(0, 1)
        return curves.group_by("campaign_id", maintain_order=True).agg(
            pl.col("borrowed").first(),
            won_only=pl.col("extrapolated").max() > 0,
            extrapolated_points=(pl.col("extrapolated") > 0).mean(),
            at_budget=pl.when(pl.col("budget").first().is_not_null()).then(at_budget),
        )

    def figures(self) -> dict[str, float | None]:
        curves = pl.concat(self._parts)
        figures = curves.select(
            curves=pl.len(),
            thin_curves=(pl.col("borrowed") >= _THIN).sum(),
            won_only_curves=pl.col("won_only").sum(),
            extrapolated_share_of_points=pl.col("extrapolated_points").mean().round(4),
            extrapolated_share_at_budget=pl.col("at_budget").mean().round(4),
        ).row(0, named=True)
        without = None
        if self._budgets is not None:
            without = self._budgets.join(curves, "campaign_id", how="anti").height
        return {
            "auctions": self._auctions,
            "days": round(self._days, 3),
            **figures,
            "campaigns_without_curve": without,
        }

    def text(self) -> str:
        figures = self.figures()
        lines = [
            f"Auctions: {self._auctions:,} over {self._days:.3g} days",
            f"Curves: {figures['curves']:,}",
            f"Thin curves, with {_THIN:.0%} or more borrowed from their market: "
            f"{figures['thin_curves']:,}",
        ]
        if figures["campaigns_without_curve"]:
            lines.append(
                f"Listed campaigns with no auction to go on: {figures['campaigns_without_curve']:,}"
            )
        if figures["won_only_curves"]:
            lines.append(
                f"Curves from won auctions only: {figures['won_only_curves']:,}"
            )
            lines.append(
                "Points extrapolated above the logged bid: "
                f"{figures['extrapolated_share_of_points']:.0%}"
            )
            if (share := figures["extrapolated_share_at_budget"]) is not None:
                lines.append(
                    f"Spend at the campaigns' budgets that rests on extrapolation: {share:.0%}"
                )
        return "\n".join(lines)


def _budgets_for_30_days(campaigns: pl.DataFrame) -> pl.DataFrame:
    return campaigns.select("campaign_id", budget=monthly_budget()).sort("campaign_id")
