"""Reading the settings from a TOML file and the environment. Light to import."""

import os
import tomllib
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_settings import SettingsError

from autobid.errors import InputError
from autobid.service.settings.schema import SECTION_DELIMITER, VARIABLE_PREFIX, Settings

# What pydantic calls an unknown key of a model, and of a dataclass.
_UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")


def load_settings(path: Path | None = None) -> Settings:
    """Read the file, by default the one that AUTOBID_CONFIG names, and then the environment."""
    named = os.environ.get(f"{VARIABLE_PREFIX}CONFIG")
    if path is None and named:
        path = Path(named)
    sections = _read_toml(path) if path else {}
    _refuse_unknown_sections(sections)
    if path:
        _anchor_paths(sections, path.parent)
    try:
        return Settings(**sections)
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


def _refuse_unknown_sections(in_file: dict[str, Any]) -> None:
    known = Settings.model_fields
    section_of = _sections_of_variables() | {name: name for name in in_file}
    for name, section in section_of.items():
        if section not in known:
            raise InputError(
                f"Unknown setting '{name}'. The sections are: {', '.join(known)}."
            )


def _sections_of_variables() -> dict[str, str]:
    """A name with no section is not ours: Kubernetes sets AUTOBID_PORT and the like."""
    sections = {}
    for name in os.environ:
        if name.upper().startswith(VARIABLE_PREFIX) and SECTION_DELIMITER in name:
            setting = name[len(VARIABLE_PREFIX) :].lower()
            sections[name] = setting.partition(SECTION_DELIMITER)[0]
    return sections


def _anchor_paths(sections: dict[str, Any], folder: Path) -> None:
    """Take the file's paths as relative to it, so that every command finds the same data."""
    for name, section in sections.items():
        if not isinstance(section, dict):
            continue
        for key in _path_settings(name):
            if isinstance(section.get(key), str):
                section[key] = folder.absolute() / section[key]


def _path_settings(section: str) -> list[str]:
    annotation = Settings.model_fields[section].annotation
    # An optional section is its model or None.
    model, *_ = get_args(annotation) or [annotation]
    # `Policy` is no pydantic model, and holds no path.
    fields = getattr(model, "model_fields", {})
    return [key for key, field in fields.items() if _admits_path(field.annotation)]


def _admits_path(annotation: object) -> bool:
    return annotation is Path or any(map(_admits_path, get_args(annotation)))


def _explain(error: ValidationError) -> list[str]:
    """Name each key and its fault, but never its value, which may be a secret."""
    faults = []
    for fault in error.errors():
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] in _UNKNOWN_KEY:
            text = f"unknown setting '{key}'; docs/configuration.md lists them all."
        else:
            complaint = fault["msg"].removeprefix("Value error, ").rstrip(".")
            text = f"setting '{key}': {complaint}."
        faults.append(text)
    return faults
