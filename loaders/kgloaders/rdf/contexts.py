"""Puts local copies in the place of a JSON-LD document's remote contexts. The parser has no way to fetch one."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from kgloaders.errors import InputError
from kgloaders.json_limits import checked_json, in_chunks
from kgloaders.limits import MAX_CONTEXT_BYTES, MAX_NESTING
from kgloaders.report import excerpt
from kgloaders.source import Source

ADVICE = "and nothing is fetched. Save a copy of it, and give that with --context (context) as FILE or URL=FILE"


def with_contexts(source: Source, given: list[str]) -> Iterator[bytes]:
    """The document's bytes. `given` has entries FILE and URL=FILE."""
    if not given:
        return checked_json(source.blocks(), source)
    contexts, document = _Contexts(source, given), _decode(source)
    nodes = document if isinstance(document, list) else [document]
    named = [node.get("@context", contexts.default) if isinstance(node, dict) else None for node in nodes]
    # The records of a list usually share their context, which is then read once.
    if len(nodes) > 1 and all(isinstance(node, dict) for node in nodes) and named.count(named[0]) == len(named):
        for node in nodes:
            node.pop("@context", None)
        document = {"@context": named[0], "@graph": nodes}
    else:
        for node, context in zip(nodes, named, strict=True):
            if context:
                node["@context"] = context
    try:
        text = msgspec.json.encode(contexts.inline(document))
    except RecursionError:
        raise InputError(f"{source.name}: its contexts are nested too deeply.") from None
    return checked_json(in_chunks(text), source)


def _decode(source: Source) -> Any:
    try:
        return msgspec.json.decode(b"".join(checked_json(source.blocks(), source)))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{source.name} is not valid JSON: {error}.") from None


def _address(url: str) -> str:
    """Well-known contexts are named with either scheme, and with or without a last slash."""
    return re.sub(r"^https?://", "", url).rstrip("/")


class _Contexts:
    def __init__(self, source: Source, given: list[str]) -> None:
        self._source = source
        self._files: dict[str, Source] = {}
        for url, _, file in (entry.rpartition("=") for entry in given):
            if _address(url) in self._files:
                raise InputError("Several contexts were given. Say which address each stands for, as URL=FILE.")
            self._files[_address(url)] = source.companion(file)
        self.default = [""] if "" in self._files else None  # for a document that names no context
        self._spare = self._files.get("")  # stands for one address that has no file of its own
        self._read: dict[str, tuple[list[Any], int]] = {}  # with their sizes
        self._reading: list[str] = []
        self._size = 0

    def inline(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.inline(item) for item in value]
        if not isinstance(value, dict):
            return value
        inner = {"@context": self._context, "@value": lambda literal: literal}
        return {key: inner.get(key, self.inline)(item) for key, item in value.items()}

    def _context(self, context: Any) -> list[Any]:
        parts: list[Any] = []
        for part in context if isinstance(context, list) else [context]:
            if isinstance(part, str):
                parts.extend(self._copy(part))
            elif isinstance(part, dict) and isinstance(part.get("@import"), str):
                imported = self._copy(part["@import"])
                if len(imported) != 1 or not isinstance(imported[0], dict):
                    raise InputError(f"{self._source.name}: a context that is imported must be one object.")
                parts.append(imported[0] | self.inline({key: part[key] for key in part if key != "@import"}))
            else:
                parts.append(self.inline(part))
        return parts

    def _copy(self, url: str) -> list[Any]:
        address, name, before = _address(url), self._source.name, self._size
        if address in self._reading or len(self._reading) > MAX_NESTING:
            raise InputError(f"{name}: the context {excerpt(url)} includes itself, or is nested too deeply.")
        if address not in self._read:
            if address not in self._files:
                if not self._spare:
                    raise InputError(f"{name}: it names the remote @context {excerpt(url)}, {ADVICE}.")
                self._files[address], self._spare = self._spare, None
            document = _decode(file := self._files[address])
            if not isinstance(document, dict):
                raise InputError(f"{file.name} is not a JSON-LD context.")
            context = document.get("@context", document)
            self._reading.append(address)
            self._read[address] = self._context(context), self._size - before + len(msgspec.json.encode(context))
            self._reading.pop()
        parts, size = self._read[address]
        self._size = before + size
        if self._size > MAX_CONTEXT_BYTES:
            raise InputError(
                f"{name} names contexts so often that they pass the limit of {MAX_CONTEXT_BYTES >> 20} MiB. "
                "Name each once, at the top."
            )
        return parts
