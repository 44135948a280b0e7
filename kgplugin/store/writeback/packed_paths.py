"""A prediction's paths as one short text. Their element ids begin alike, so that part is stored once."""

import json
from collections.abc import Sequence
from itertools import takewhile

from kgplugin.store.database import Row

PATHS = "_kgPaths"


def pack_paths(paths: Sequence[Row] | None) -> str | None:
    # A node that was deleted while the links were being scored has no element id.
    whole = [path for path in paths or () if all(None not in edge for edge in path["edges"])]
    if not (ids := [id_ for path in whole for source, _, target in path["edges"] for id_ in (source, target)]):
        return None
    cut = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(min(ids), max(ids), strict=False))))
    packed = [[path["weight"], [[s[cut:], type_, o[cut:]] for s, type_, o in path["edges"]]] for path in whole]
    return json.dumps([ids[0][:cut], packed], separators=(",", ":"))


def unpack_paths(text: str | None) -> list[Row] | None:
    if not text:
        return None
    prefix, packed = json.loads(text)
    return [
        {"weight": weight, "edges": [[prefix + s, type_, prefix + o] for s, type_, o in edges]}
        for weight, edges in packed
    ]
