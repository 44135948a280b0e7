"""The methods by name. Each is imported when it is first needed."""

import importlib
from typing import TYPE_CHECKING

from kgplugin.errors import unknown

if TYPE_CHECKING:
    from kgplugin.models.protocol import Model

AUTO = "auto"  # a blend of the methods that suit the graph
PROPERTIES = "properties"

# `auto` tries them in this order: the quickest to learn come first.
METHODS = {
    "rules": "qirl:Rules",
    "qirl": "qirl:Qirl",
    "gf-cf": "gf_cf:GfCf",
    PROPERTIES: "properties:PropertyModel",
    "stare": "stare:StarE",
    "quest": "quest:Quest",
    "complex": "complex:ComplEx",
    "gnn-qe": "gnn_qe:GnnQe",
    "ultra": "ultra:Ultra",
}


def model_class(method: str) -> type["Model"]:
    if method not in METHODS:
        raise unknown("method", method, [AUTO, *METHODS])
    module, name = METHODS[method].split(":")
    return getattr(importlib.import_module(f"kgplugin.models.{module}"), name)
