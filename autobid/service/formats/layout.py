"""The messages of the layout topic, in JSON: which journal is in use."""

from enum import StrEnum

import msgspec
from msgspec import field

from autobid.service.formats.framing import VersionFieldDecoder
from autobid.service.formats.upgrades.messages import LAYOUT_STEPS
from autobid.versioning import Format, Stored

FORMAT = Format("a journal layout", LAYOUT_STEPS)


class LayoutState(StrEnum):
    PREPARING = "preparing"
    READY = "ready"


class JournalLayout(Stored, frozen=True):
    generation: int = field(name="generation")
    shards: int = field(name="shards")
    state: LayoutState = field(name="state")

    @property
    def is_ready(self) -> bool:
        return self.state is LayoutState.READY


_decoder = VersionFieldDecoder(FORMAT, JournalLayout)


def encode_layout(layout: JournalLayout) -> bytes:
    return msgspec.json.encode(layout)


def decode_layout(value: bytes) -> JournalLayout:
    with FORMAT.stopping_if_unreadable():
        return _decoder.decode(value)
