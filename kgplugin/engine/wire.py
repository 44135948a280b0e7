"""Length-prefixed MessagePack, as the jar's `Codec` reads and writes it."""

import socket
from dataclasses import dataclass, field
from typing import Any

import msgspec

from kgplugin.store.database import NodeRef, RelationshipRef, replace_within

_NODE, _RELATIONSHIP, _HELD = 1, 2, 3
_MOST_BYTES = 2**31 - 16

Message = dict[str, Any]


@dataclass(frozen=True)
class Held:
    """A time, duration or point. The jar keeps the value, and puts it back wherever this is sent."""

    text: str
    handle: int = field(repr=False)

    def __str__(self) -> str:
        return self.text


def _decode_extension(code: int, data: memoryview) -> object:
    number = int.from_bytes(data[:8])
    return (
        Held(str(data[8:], "utf-8"), number)
        if code == _HELD
        else (NodeRef if code == _NODE else RelationshipRef)(number)
    )


def _extension(value: NodeRef | RelationshipRef | Held) -> msgspec.msgpack.Ext:
    if isinstance(value, Held):
        return msgspec.msgpack.Ext(_HELD, value.handle.to_bytes(8))
    return msgspec.msgpack.Ext(_NODE if isinstance(value, NodeRef) else _RELATIONSHIP, int(value.id).to_bytes(8))


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._reader = connection.makefile("rb")
        self._encoder = msgspec.msgpack.Encoder(enc_hook=lambda array: array.tolist())
        self._decoder = msgspec.msgpack.Decoder(dict, ext_hook=_decode_extension)

    def send(self, message: Message) -> None:
        frame = bytearray(4)
        self._encoder.encode_into(replace_within(message, NodeRef | RelationshipRef | Held, _extension), frame, 4)
        if len(frame) > _MOST_BYTES:
            raise OverflowError("A reply may hold at most 2 GB.")
        frame[:4] = (len(frame) - 4).to_bytes(4)
        self._socket.sendall(frame)

    def receive(self, most_bytes: int = _MOST_BYTES) -> Message:
        size = int.from_bytes(self._read(4))
        if size > most_bytes:
            raise ConnectionError("The message is too long.")
        return self._decoder.decode(self._read(size))

    def _read(self, size: int) -> bytes:
        data = self._reader.read(size)
        if len(data) < size:
            raise ConnectionError("The other side has gone.")
        return data
