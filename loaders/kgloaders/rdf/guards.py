"""Limits that the JSON-LD and RDF/XML parsers do not keep themselves."""

import re

import numpy as np

from kgloaders.errors import InputError
from kgloaders.limits import MAX_JSON_NESTING, MAX_KEY_BYTES
from kgloaders.source import CHUNK, Source

_ENTITY = re.compile(rb"""<!ENTITY\s+(?:%\s*)?(\S+)\s+("[^"]*"|'[^']*')""")
_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1


def check_json_nesting(source: Source) -> None:
    """The parser recurses, and a few thousand levels would overflow its stack."""
    depth, in_text, rest = 0, False, b""
    with source.open() as stream:
        while chunk := stream.read(CHUNK):
            text = _ESCAPE.sub(b"  ", rest + chunk)
            rest = b"\\" if text.endswith(b"\\") else b""
            codes = np.frombuffer(text, np.uint8)
            quoted = np.logical_xor.accumulate(codes == ord('"')) ^ in_text
            depths = depth + np.cumsum(_STEPS[codes] * ~quoted, dtype=np.int32)
            if depths.max() > MAX_JSON_NESTING:
                raise InputError(f"{source.name} is nested more than {MAX_JSON_NESTING} deep, which is the limit.")
            depth, in_text = int(depths[-1]), bool(quoted[-1])


def check_xml_entities(source: Source) -> None:
    """Entities abbreviate IRIs. Made of each other, a few of them could fill all memory."""
    sizes: dict[bytes, int] = {}
    for name, value in _ENTITY.findall(source.head(CHUNK)):
        sizes[name] = len(value) + sum(sizes.get(inner, 0) for inner in re.findall(rb"&([^;&]+);", value))
        if sizes[name] > MAX_KEY_BYTES:
            raise InputError(f"{source.name} has an XML entity longer than the limit of {MAX_KEY_BYTES:,} bytes.")
