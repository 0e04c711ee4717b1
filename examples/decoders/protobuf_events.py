"""Protobuf messages.

Needs `protobuf`, and the module that `protoc --python_out=. ad_event.proto` writes.
"""

from ad_event_pb2 import AdEvent
from google.protobuf.json_format import MessageToDict


def decode(message: bytes) -> object:
    return MessageToDict(
        AdEvent.FromString(message),
        preserving_proto_field_name=True,
        always_print_fields_with_no_presence=True,  # or an enum's first value would read as missing
    )
