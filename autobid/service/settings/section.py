"""What every section of the settings has in common."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

MoneyUnit = Literal["currency", "cents", "millis", "micros"]


class SettingsSection(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        # Every command loads the settings, so build no validator that is never used.
        defer_build=True,
    )
