"""The model file: one JSON document with a version, of numbers and XGBoost's own format only.

Each stored shape has the fields of a class of the model, and gives them their stored names.
"""

from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import xgboost
from msgspec import field
from xxhash import xxh3_64_hexdigest

from autobid.core.base.arrays import Floats
from autobid.errors import InputError
from autobid.models.forecast.model import Model
from autobid.tables import replacing
from autobid.versioning import Format, NewerFormat, Stored, UpgradingDecoder

T = TypeVar("T")

# A step gets the document under `model`.
FORMAT = Format("a forecast model", upgrades=())

_FILE_KIND = "autobid-forecast"
_ADVICE = "Make one with `autobid forecast train`."


class _StoredNumber(Stored, frozen=True):
    name: str = field(name="name")
    low: float = field(name="low")
    high: float = field(name="high")
    offset: float | None = field(name="offset")
    mean: float = field(name="mean")
    spread: float = field(name="spread")
    often_missing: bool = field(name="often_missing")


class _StoredCategory(Stored, frozen=True):
    name: str = field(name="name")
    levels: list[str] = field(name="levels")
    tags: bool = field(name="tags")
    coded: bool = field(name="coded")
    often_missing: bool = field(name="often_missing")


class _StoredCross(Stored, frozen=True):
    members: list[int] = field(name="members")
    levels: list[int] = field(name="levels")


class _StoredFeatureColumns(Stored, frozen=True):
    numbers: list[_StoredNumber] = field(name="numbers")
    categories: list[_StoredCategory] = field(name="categories")
    crosses: list[_StoredCross] = field(name="crosses")


class _StoredScorer(Stored, frozen=True):
    columns: _StoredFeatureColumns = field(name="columns")
    terms: Floats = field(name="terms")
    boosters: list[xgboost.Booster] = field(name="boosters")
    column_variances: Floats = field(name="column_variances")
    explained_variance: float = field(name="explained_variance")


class _StoredLadder(Stored, frozen=True):
    budgets: Floats = field(name="budgets")
    bends: Floats = field(name="bends")
    decoder: Floats = field(name="decoder")


class _StoredErrors(Stored, frozen=True):
    cautious: Floats = field(name="cautious")
    low: Floats = field(name="low")
    high: Floats = field(name="high")


class StoredForecastModel(Stored, frozen=True):
    scorer: _StoredScorer = field(name="scorer")
    ladder: _StoredLadder = field(name="ladder")
    errors: _StoredErrors = field(name="errors")
    markup: float = field(name="markup")


class _FileKind(msgspec.Struct):
    """What every version of the file starts with."""

    kind: str = field(name="format")
    version: int = field(name="version")


class ForecastFile(Stored, frozen=True):
    kind: str = field(name="format")
    version: int = field(name="version")
    columns: list[str] = field(name="columns")
    """For people to read."""
    currency: str | None = field(name="currency")
    checksum: str = field(name="checksum")
    model: msgspec.Raw = field(name="model")


def save(model: Model, currency: str | None, path: Path) -> None:
    stored = _converted(model, StoredForecastModel)
    body = msgspec.json.encode(stored, enc_hook=_encode)
    file = ForecastFile(
        kind=_FILE_KIND,
        version=FORMAT.version,
        columns=model.scorer.columns.names,
        currency=currency,
        checksum=xxh3_64_hexdigest(body),
        model=msgspec.Raw(body),
    )
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.encode(file))


def load(path: Path) -> tuple[Model, str | None]:
    """The model and its currency."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read the forecast model {path}: {error.strerror}."
        ) from error
    try:
        file = _checked_file(path, data)
        decoder = UpgradingDecoder[StoredForecastModel](
            FORMAT, StoredForecastModel, msgspec.json, _decode
        )
        stored = decoder.decode(file.model, file.version)
    except NewerFormat as error:
        raise NewerFormat(f"{path}: {error}") from None
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not a forecast model, or is damaged ({error}). {_ADVICE}"
        ) from error
    return _converted(stored, Model), file.currency


def _checked_file(path: Path, data: bytes) -> ForecastFile:
    start = msgspec.json.decode(data, type=_FileKind)
    if start.kind != _FILE_KIND:
        raise InputError(f"{path} is not a forecast model. {_ADVICE}")
    FORMAT.require_readable(start.version)
    file = msgspec.json.decode(data, type=ForecastFile)
    if xxh3_64_hexdigest(file.model) != file.checksum:
        raise InputError(
            f"The forecast model {path} is damaged: its checksum is wrong. {_ADVICE}"
        )
    return file


def _converted(value: object, shape: type[T]) -> T:
    """Between the model's classes and their stored shapes, by their Python names."""
    return msgspec.convert(value, shape, from_attributes=True)


def _encode(value: object) -> object:
    if isinstance(value, xgboost.Booster):
        return value.save_raw("ubj")
    assert isinstance(value, np.ndarray)
    return value.tolist()


def _decode(kind: type, value: Any) -> object:
    if kind is xgboost.Booster:
        return xgboost.Booster(model_file=msgspec.convert(value, bytearray))
    return np.array(value, np.float64)
