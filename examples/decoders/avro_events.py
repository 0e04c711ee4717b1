"""Avro messages as a schema registry's serializers frame them. Needs `fastavro`."""

import io
from pathlib import Path

import fastavro

# By the registry's schema id. Add a line whenever the producers start to write a new version.
SCHEMAS = {
    1: fastavro.schema.load_schema(str(Path(__file__).with_name("ad_event.avsc")))
}


def decode(message: bytes) -> object:
    if message[:1] != b"\0":
        raise ValueError("the message lacks the schema registry's framing")
    schema = SCHEMAS[int.from_bytes(message[1:5], "big")]
    return fastavro.schemaless_reader(io.BytesIO(message[5:]), schema, None)
