"""The `[kafka]`, `[redis]`, `[index]` and `[writer]` sections.

Without a server's section, its embedded default is used.
"""

import ssl
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, FilePath, SecretStr, field_validator, model_validator

from autobid.errors import InputError
from autobid.service.settings.section import MoneyUnit, SettingsSection

# Names joined by dots. A star would be a wildcard to the search engine.
_FieldPath = Annotated[str, Field(pattern=r"^[^.*\s]+(\.[^.*\s]+)*$")]


class _ServerSettings(SettingsSection):
    username: str | None = Field(None, description="The account.")
    password: SecretStr | None = Field(None, description="Its password.")
    ca_file: FilePath | None = Field(
        None, description="For TLS: the authority. Default: the system's."
    )
    cert_file: FilePath | None = Field(
        None, description="For mutual TLS: the client's certificate."
    )
    key_file: FilePath | None = Field(
        None, description="Its key, unless `cert_file` holds it."
    )

    def ssl_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            paths = (self.ca_file, self.cert_file, self.key_file)
            files = ", ".join(str(path) for path in paths if path)
            raise InputError(
                f"Cannot load {files} ({error}). Give unencrypted PEM files."
            ) from None
        return context

    def _require_tls_for_certificates(self, encrypted: bool, remedy: str) -> Self:
        if (self.ca_file or self.cert_file) and not encrypted:
            raise ValueError(
                f"a certificate is set, but the connection would not be encrypted; {remedy}"
            )
        return self


class KafkaSettings(_ServerSettings):
    servers: str = Field(
        pattern=r"^[^\s,/]+:\d{1,5}(, ?[^\s,/]+:\d{1,5})*$",
        description="Brokers, as `host:port,host:port`.",
    )
    tls: bool = Field(
        False, description="Encrypt, and verify the brokers' certificates."
    )
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = Field(
        "SCRAM-SHA-512", description="How `username` and `password` are presented."
    )
    replication_factor: int | None = Field(
        None,
        ge=1,
        description="For the topics that autobid creates. Default: 3, or every broker if fewer.",
    )
    session_seconds: float = Field(
        10, ge=1, description="How long a silent worker keeps its partitions."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("set both username and password, or neither")
        return self._require_tls_for_certificates(self.tls, "set tls = true")


class RedisSettings(_ServerSettings):
    url: SecretStr = Field(
        description="`redis://host:port/db`, or `rediss://` for TLS."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        scheme = self.url.get_secret_value().partition("://")[0]
        if scheme not in ("redis", "rediss", "unix"):
            raise ValueError("url must start with redis://, rediss:// or unix://")
        return self._require_tls_for_certificates(
            scheme == "rediss", "use a rediss:// url"
        )


class IndexSettings(_ServerSettings):
    url: str = Field(
        description="Elasticsearch or OpenSearch nodes, as `https://host:9200,https://...`."
    )
    name: str = Field(
        pattern=r'^[^\s_*,/\\?"<>|#][^\s*,/\\?"<>|#]*$',
        description="The ad index, or an alias.",
    )
    api_key: SecretStr | None = Field(
        None, description="An encoded API key, in place of a password."
    )
    campaign_field: _FieldPath = Field(
        "campaign_id",
        description="The ad's campaign; dots go into objects, and `_id` is the document's id.",
    )
    bid_field: _FieldPath = Field("bid_micros", description="Where the bid is written.")
    bid_unit: MoneyUnit = Field(
        "micros",
        description="The unit of `bid_field`. An integer field is rounded down, but never to 0.",
    )
    version_field: str = Field(
        "autobid_version",
        pattern=r"^[^.*\s]+$",
        description="A `long` of autobid's own, at the top level.",
    )
    stop: Literal["zero", "remove", "flag"] = Field(
        "zero",
        description="A stop writes 0, removes `bid_field`, or sets `flag_field` to false.",
    )
    flag_field: _FieldPath = Field(
        "serving", description="A `boolean` that only autobid may write."
    )

    @property
    def nodes(self) -> list[str]:
        return [node.strip().rstrip("/") for node in self.url.split(",")]

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        for address in url.split(","):
            node = urlsplit(address.strip())
            if "@" in node.netloc:
                raise ValueError(
                    "put the account in username and password, where it is never logged"
                )
            is_http = node.scheme in ("http", "https")
            if not is_http or not node.hostname or node.port == 0:
                raise ValueError("it must look like https://host:9200")
        return url

    @model_validator(mode="after")
    def _check(self) -> Self:
        own = [self.bid_field, self.version_field, self.flag_field]
        fields = [self.campaign_field, *own]
        if len(set(fields)) < len(fields):
            raise ValueError(
                "campaign_field, bid_field, version_field and flag_field must all differ"
            )
        encrypted = all(node.startswith("https") for node in self.nodes)
        return self._require_tls_for_certificates(encrypted, "use an https:// url")


class WriterSettings(SettingsSection):
    batch_size: int = Field(
        1000, ge=1, le=10_000, description="Campaigns in one bulk request."
    )
    concurrency: int = Field(
        3, ge=1, le=64, description="Bulk requests in flight; stops have one more."
    )
    refresh: bool = Field(
        True, description="Make stops, and the end of each tick, searchable at once."
    )
    new_ads_seconds: float = Field(
        2, gt=0, description="How often to look for ads that have no bid yet."
    )
    reconcile_seconds: float = Field(
        60,
        gt=0,
        description="How often to compare every ad with its bid, and to read bids in shadow.",
    )
