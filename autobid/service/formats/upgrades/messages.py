"""Steps for the JSON messages. From format 2 on, a step also sets the field `format`."""

from base64 import b64decode
from typing import Any

import msgspec

from autobid.service.formats.upgrades.events import name_raw_columns


def _dead_letter_to_2(letter: dict[str, Any]) -> dict[str, Any]:
    """Refused events name their columns, and end in one byte of padding."""
    if letter["kind"] == "refused_event":
        columns = name_raw_columns(b64decode(letter["payload"]))
        letter["payload"] = msgspec.msgpack.encode(columns) + b"\1"
    return letter | {"format": 2}


BID_STEPS = ()
SWITCH_STEPS = ()
EDIT_STEPS = ()
DEAD_LETTER_STEPS = (_dead_letter_to_2,)
LAYOUT_STEPS = ()
