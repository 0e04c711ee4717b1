"""The `[history]` and `[http]` sections of the settings."""

from ipaddress import ip_address
from typing import Self

from pydantic import Field, SecretStr, model_validator

from autobid.service.settings.section import SettingsSection

# A century: far enough for anyone, and still a date when taken from today.
_LONGEST_KEEP_DAYS = 36_500
# Two of the longest months: the open one, and the last that was billed.
_SHORTEST_LEDGER_DAYS = 62
_HIGHEST_PORT = 65_535
# Too many to guess.
_FEWEST_TOKEN_CHARACTERS = 16
_MEBIBYTE = 2**20


class HistorySettings(SettingsSection):
    url: SecretStr | None = Field(
        None,
        description="A postgresql:// or sqlite:/// address. Default: a file in the data folder.",
    )
    keep_bids_days: int = Field(
        35,
        ge=1,
        le=_LONGEST_KEEP_DAYS,
        description="How long bids, ticks and ended alerts are kept.",
    )
    keep_ledger_days: int = Field(
        800,
        ge=_SHORTEST_LEDGER_DAYS,
        le=_LONGEST_KEEP_DAYS,
        description="How long the ledger is kept.",
    )


class HttpSettings(SettingsSection):
    host: str = Field(
        "127.0.0.1",
        description="The address to listen on. Any but loopback needs a token.",
    )
    port: int = Field(
        8700,
        ge=0,
        le=_HIGHEST_PORT,
        description="The port to listen on; 0 picks a free one.",
    )
    probe_port: int | None = Field(
        None,
        ge=1,
        le=_HIGHEST_PORT,
        description="Where a process without the http role serves probes and metrics.",
    )
    token: SecretStr | None = Field(
        None,
        min_length=_FEWEST_TOKEN_CHARACTERS,
        description="The bearer token of every request.",
    )
    max_body_bytes: int = Field(
        32 * _MEBIBYTE, ge=1024, description="The largest table that may be posted."
    )

    @model_validator(mode="after")
    def _require_token_beyond_loopback(self) -> Self:
        if self.token is None and not is_loopback(self.host):
            raise ValueError(
                f"listening on '{self.host}' would let anyone on the network change bids. "
                "Set a token (AUTOBID_HTTP__TOKEN), or listen on 127.0.0.1."
            )
        return self


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
