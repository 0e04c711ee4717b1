"""The model file: one JSON document with a version, holding numbers and XGBoost's own format only."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xgboost
from xxhash import xxh3_64_hexdigest

from autobid.errors import InputError
from autobid.models.forecast.model import Model
from autobid.tables import replacing

FORMAT = "autobid-forecast"
VERSION = 1


@dataclass(frozen=True)
class _Kind:
    format: str
    version: int


@dataclass(frozen=True)
class _Document(_Kind):
    columns: list[str]
    currency: str | None
    checksum: str
    model: msgspec.Raw


def save(model: Model, currency: str | None, path: Path) -> None:
    body = msgspec.json.encode(model, enc_hook=_encode)
    names = model.scorer.columns.names
    document = _Document(
        FORMAT, VERSION, names, currency, xxh3_64_hexdigest(body), msgspec.Raw(body)
    )
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.encode(document))


def load(path: Path) -> tuple[Model, str | None]:
    """The model and its currency."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read the forecast model {path}: {error.strerror}."
        ) from error
    advice = "Make one with `autobid forecast train`."
    try:
        kind = msgspec.json.decode(data, type=_Kind)
        if kind.format != FORMAT:
            raise InputError(f"{path} is not a forecast model. {advice}")
        if kind.version > VERSION:
            raise InputError(
                f"{path} has model format {kind.version}, and this autobid reads up to {VERSION}. "
                "Upgrade autobid, or train the model again."
            )
        document = msgspec.json.decode(data, type=_Document)
        if xxh3_64_hexdigest(document.model) != document.checksum:
            raise InputError(
                f"The forecast model {path} is damaged: its checksum is wrong. {advice}"
            )
        return msgspec.json.decode(
            document.model, type=Model, dec_hook=_decode
        ), document.currency
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not a forecast model, or is damaged. {advice}"
        ) from error


def _encode(value: object) -> object:
    if isinstance(value, xgboost.Booster):
        return value.save_raw("ubj")
    assert isinstance(value, np.ndarray)
    return value.tolist()


def _decode(kind: type, value: Any) -> object:
    if kind is xgboost.Booster:
        return xgboost.Booster(model_file=msgspec.convert(value, bytearray))
    return np.array(value, np.float64)
