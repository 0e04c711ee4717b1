"""What a check of the installation saw."""

from typing import Literal

import msgspec


class Finding(msgspec.Struct, frozen=True):
    """An error means that autobid cannot work, or would do harm, until it is fixed."""

    level: Literal["ok", "warning", "error"]
    subject: str
    message: str
    fix: str = ""
