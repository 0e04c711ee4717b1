"""The daemon's settings, from a TOML file and the environment. Light to import."""

import os
import tomllib
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, ValidationError, model_validator
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from autobid.core.policy import Policy
from autobid.errors import InputError
from autobid.service.settings.operations import HistorySettings, HttpSettings
from autobid.service.settings.section import SettingsSection
from autobid.service.settings.servers import (
    IndexSettings,
    KafkaSettings,
    RedisSettings,
    WriterSettings,
)

_PREFIX = "AUTOBID_"

EventField = Literal[
    "event_id",
    "campaign_id",
    "time",
    "type",
    "count",
    "cost",
    "pctr",
    "price",
    "bid",
    "charged_at",
]
EventKind = Literal["impression", "click", "conversion", "refund", "heartbeat"]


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
        1, ge=1, le=1024, description="One for each index writer that is to work."
    )
    retention_days: float = Field(
        14, ge=2, description="For the topics that autobid creates."
    )


class EventSettings(SettingsSection):
    topic: str | None = Field(
        None, description="Your own event topic. Default: PREFIX.events."
    )
    decoder: str | None = Field(
        None, description="`module:function` from a message's bytes to a dict."
    )
    fields: dict[EventField, str] = Field(
        {}, description="Your name for a field; dots go into objects."
    )
    types: dict[str, EventKind | Literal["ignore"]] = Field(
        {}, description="What your event types mean."
    )
    default_type: EventKind | None = Field(
        None, description="The type of an event that has none."
    )
    money_unit: Literal["currency", "cents", "millis", "micros"] = Field(
        "currency", description="The unit of cost, price and bid."
    )
    time_format: str = Field(
        "auto",
        pattern=r"^(auto|seconds|milliseconds|microseconds|nanoseconds|.*%.*)$",
        description="`auto` (ISO 8601 or any epoch unit), an epoch unit, or a strftime pattern.",
    )
    timezone: str = Field(
        "UTC", description="The zone of a strftime pattern that has no offset."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.timezone != "UTC" and "%" not in self.time_format:
            raise ValueError("timezone needs a time_format such as '%Y-%m-%d %H:%M:%S'")
        return self


class TableSettings(SettingsSection):
    campaigns: Path | None = Field(
        None, description="A file of campaigns, read again when it changes."
    )
    curves: Path | None = Field(None, description="A file of spend curves.")
    traffic: Path | None = Field(None, description="A file of weekly traffic shapes.")
    seasons: Path | None = Field(None, description="A file of unusual days.")
    budgets: Path | None = Field(None, description="A file of explicit budget periods.")
    balances: Path | None = Field(
        None, description="A file of opening spend and corrections."
    )
    columns: dict[str, str] = Field(
        {}, description="Your header for a column, as `--column` gives it."
    )
    date_order: Literal["dmy", "mdy"] | None = Field(
        None, description="Settles dates like 03/04/2027."
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="Settles numbers like 1,200."
    )


class ControllerSettings(SettingsSection):
    tick_seconds: float = Field(
        900, ge=0.1, le=86_400, description="How often bids are decided."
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
        le=1024,
        description="For the first start; later use `autobid reshard`.",
    )


# Unlike a program that calls `Pacer`, a daemon usually joins a marketplace that is already spending.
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
        description="When live: a stable share of the rest. With none of the three, everyone is.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.mode is None and (
            self.markets or self.campaigns or self.percent is not None
        ):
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
        env_prefix=_PREFIX,
        env_nested_delimiter="__",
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
        return (
            self.rollout.mode == "live"
            if self.rollout.mode
            else self.kafka is None and self.index is None
        )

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


def load_settings(path: Path | None = None) -> Settings:
    """Read the file, by default the one that AUTOBID_CONFIG names, and then the environment."""
    if path is None and (named := os.environ.get(f"{_PREFIX}CONFIG")):
        path = Path(named)
    values = _read_toml(path) if path else {}
    sections = Settings.model_fields
    # Only names with a section are checked: Kubernetes sets AUTOBID_PORT and the like for a service.
    variables = [
        name for name in os.environ if name.upper().startswith(_PREFIX) and "__" in name
    ]
    unknown = [
        name
        for name in variables
        if name[len(_PREFIX) :].split("__")[0].lower() not in sections
    ]
    if unknown := unknown + [key for key in values if key not in sections]:
        raise InputError(
            f"Unknown setting '{unknown[0]}'. The sections are: {', '.join(sections)}."
        )
    try:
        return Settings(**(_beside(path.parent, values) if path else values))
    except SettingsError as error:
        raise InputError(
            f"In the environment: {error}. Write lists and tables as JSON."
        ) from None
    except ValidationError as error:
        place = f"{path} or the environment" if path else "the environment"
        raise InputError(f"In {place}: {' '.join(_explain(error))}") from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"Cannot read the configuration {path}: {error.strerror}."
        ) from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def _beside(folder: Path, values: dict[str, Any]) -> dict[str, Any]:
    """Take the file's paths as relative to it, so that every command finds the same data folder."""
    for name, section in values.items():
        annotation = Settings.model_fields[name].annotation
        model: Any = (get_args(annotation) or [annotation])[0]
        for key, field in getattr(model, "model_fields", {}).items():
            if (
                "Path" in repr(field.annotation)
                and isinstance(section, dict)
                and isinstance(section.get(key), str)
            ):
                section[key] = folder.absolute() / section[key]
    return values


def _explain(error: ValidationError) -> list[str]:
    """Name each key and its fault, but never its value, which may be a secret."""
    faults = []
    for fault in error.errors():
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            faults.append(
                f"unknown setting '{key}'; docs/configuration.md lists them all."
            )
        else:
            faults.append(
                f"setting '{key}': {fault['msg'].removeprefix('Value error, ').rstrip('.')}."
            )
    return faults
