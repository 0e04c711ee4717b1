"""The daemon's settings, section by section. Light to import."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from autobid.core.policy import Policy
from autobid.service.settings.inputs import EventSettings, TableSettings
from autobid.service.settings.operations import HistorySettings, HttpSettings
from autobid.service.settings.section import SettingsSection
from autobid.service.settings.servers import (
    IndexSettings,
    KafkaSettings,
    RedisSettings,
    WriterSettings,
)

# A setting's variable is AUTOBID_SECTION__KEY.
VARIABLE_PREFIX = "AUTOBID_"
SECTION_DELIMITER = "__"

# Far more shards, or index writers, than a fleet needs. A larger number is taken for a typo.
MAX_PARTITIONS = 1024
_SECONDS_IN_DAY = 86_400


class StorageSettings(SettingsSection):
    folder: Path = Field(
        Path("autobid-data"),
        description="Where the embedded back ends keep their files.",
    )
    fsync: bool = Field(
        True, description="Wait for the disk, so that a power cut loses nothing."
    )


class TopicSettings(SettingsSection):
    prefix: str = Field(
        "autobid",
        pattern=r"^[A-Za-z0-9._-]{1,150}$",
        description="Starts the name of every topic and group.",
    )
    bid_partitions: int = Field(
        1,
        ge=1,
        le=MAX_PARTITIONS,
        description="One for each index writer that is to work.",
    )
    retention_days: float = Field(
        14, ge=2, description="For the topics that autobid creates."
    )


class ControllerSettings(SettingsSection):
    tick_seconds: float = Field(
        900, ge=0.1, le=_SECONDS_IN_DAY, description="How often bids are decided."
    )
    grace_seconds: float = Field(
        30,
        gt=0,
        description="How long a tick waits for intake before it goes ahead and raises no bid.",
    )
    watch_partitions: bool = Field(
        True,
        description="Raise no bid while a busy partition of the event topic is silent.",
    )
    shards: int = Field(
        1,
        ge=1,
        le=MAX_PARTITIONS,
        description="For the first start; later use `autobid reshard`.",
    )


# Unlike a caller of `Pacer`, a daemon usually joins a marketplace that is already spending.
_DAEMON_POLICY = Policy(require_opening_spend=True)


def _over_daemon_policy(given: object) -> object:
    if isinstance(given, dict):
        return asdict(_DAEMON_POLICY) | given
    return given


class RolloutSettings(SettingsSection):
    mode: Literal["shadow", "live"] | None = Field(
        None,
        description="Default: shadow with Kafka or an ad index, live on the embedded default.",
    )
    markets: tuple[str, ...] = Field((), description="When live: markets that are.")
    campaigns: tuple[str, ...] = Field(
        (), description="When live: campaigns that are, whatever their market."
    )
    percent: Annotated[float, Field(ge=0, le=100)] | None = Field(
        None,
        description="When live: a stable share of the rest. 100 is everyone.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        is_partial = self.markets or self.campaigns or self.percent is not None
        if is_partial and self.mode is None:
            raise ValueError(
                "markets, campaigns and percent choose who is live, so set mode too"
            )
        return self


class ModelSettings(SettingsSection):
    forecast_model: Path | None = Field(
        None, description="Gives new campaigns a first curve."
    )
    forecast_features: Path | None = Field(
        None, description="Their features, for that model."
    )
    click_model: Path | None = Field(None, description="Prices impressions over HTTP.")
    conversion_model: Path | None = Field(
        None, description="Prices impressions under CPA billing."
    )


class LoggingSettings(SettingsSection):
    level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="The least that is logged."
    )
    format: Literal["auto", "json", "console"] = Field(
        "auto", description="`auto`: JSON unless on a terminal."
    )


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        env_prefix=VARIABLE_PREFIX,
        env_nested_delimiter=SECTION_DELIMITER,
        hide_input_in_errors=True,
    )

    storage: StorageSettings = StorageSettings()
    topics: TopicSettings = TopicSettings()
    events: EventSettings = EventSettings()
    tables: TableSettings = TableSettings()
    controller: ControllerSettings = ControllerSettings()
    pacing: Annotated[Policy, BeforeValidator(_over_daemon_policy)] = _DAEMON_POLICY
    rollout: RolloutSettings = RolloutSettings()
    models: ModelSettings = ModelSettings()
    logging: LoggingSettings = LoggingSettings()
    kafka: KafkaSettings | None = None
    redis: RedisSettings | None = None
    index: IndexSettings | None = None
    writer: WriterSettings = WriterSettings()
    history: HistorySettings = HistorySettings()
    http: HttpSettings = HttpSettings()

    @property
    def is_live(self) -> bool:
        """Whether any bid may be published."""
        if self.rollout.mode:
            return self.rollout.mode == "live"
        return self.kafka is None and self.index is None

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings  # the environment wins over the file
