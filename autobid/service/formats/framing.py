"""The two ways in which stored bytes say which version of their format they have."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, Generic, TypeVar

import msgspec

from autobid.versioning import Format, UpgradingDecoder

T = TypeVar("T")

# Text and JSON begin with a higher byte, so a stray message is not taken for a newer format.
_HIGHEST_VERSION_BYTE = 31


class VersionByteCodec(Generic[T]):
    """One byte for the version, then MessagePack."""

    def __init__(
        self,
        stored_format: Format,
        shape: Any,
        enc_hook: Callable[[Any], Any] | None = None,
        dec_hook: Callable[[type, Any], Any] | None = None,
    ) -> None:
        assert stored_format.version <= _HIGHEST_VERSION_BYTE
        self._version_byte = bytes([stored_format.version])
        self._enc_hook = enc_hook
        self._decoder = UpgradingDecoder[T](stored_format, shape, dec_hook=dec_hook)

    def encode(self, value: T) -> bytes:
        body = msgspec.msgpack.encode(value, enc_hook=self._enc_hook)
        return self._version_byte + body

    def decode(self, data: bytes) -> T:
        if not data or data[0] > _HIGHEST_VERSION_BYTE:
            raise ValueError("it has no format number")
        return self._decoder.decode(memoryview(data)[1:], version=data[0])


class _VersionField(msgspec.Struct):
    version: int = msgspec.field(default=1, name="format")


class VersionFieldDecoder(Generic[T]):
    """For a document with the field `format`. One without it has format 1."""

    def __init__(
        self, stored_format: Format, shape: type[T], encoding: ModuleType = msgspec.json
    ) -> None:
        self._decode_version = encoding.Decoder(_VersionField).decode
        self._decoder = UpgradingDecoder[T](stored_format, shape, encoding)

    def decode(self, data: bytes) -> T:
        return self._decoder.decode(data, self._decode_version(data).version)
