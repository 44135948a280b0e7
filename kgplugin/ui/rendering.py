"""Templates. They escape every value, so names from the graph stay text."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from neo4j.graph import Node, Path, Relationship

from kgplugin.client.values import name_of
from kgplugin.store.reserved import is_reserved

_LONGEST_TEXT, _MOST_ITEMS = 300, 8


def render(template: str, macro: str, /, **values: Any) -> Markup:
    return getattr(TEMPLATES.get_template(template).module, macro)(**values)


def stylesheet(name: str) -> Markup:
    return Markup(files(__package__).joinpath("static", name).read_text(encoding="utf-8"))


def percent(share: float | None) -> str:
    """Rounding never makes a guess look certain."""
    if share is None:
        return "?"
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def is_value(prediction: Mapping[str, Any]) -> bool:
    """Whether it is a property or label of one node, and no link."""
    return prediction.get("model") == "(values)"


def labels_of(node: Node) -> str:
    return ", ".join(sorted(label for label in node.labels if not is_reserved(label)))


def properties_of(node: Node) -> list[tuple[str, str]]:
    return [(key, in_brief(value)) for key, value in sorted(node.items()) if not is_reserved(key)]


def in_brief(value: Any) -> str:
    """Any Cypher value as a short text."""
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case Node():
            text = name_of(value)
        case Relationship():
            text = value.type
        case Path():
            text = " – ".join(map(name_of, value.nodes))  # noqa: RUF001
        case {"source": Node(), "type": str(type_), "target": Node(), "score": float()}:
            text = f"{type_} (guessed)"
        case {"nodes": [Node(), *_] as nodes, "relationships": list()}:
            text = " – ".join(map(in_brief, nodes))  # noqa: RUF001
        case dict():
            text = "{" + ", ".join(f"{key}: {in_brief(item)}" for key, item in value.items()) + "}"
        case list():
            more = [f"… {len(value):,} in all"] if len(value) > _MOST_ITEMS else []
            text = f"[{', '.join([*map(in_brief, value[:_MOST_ITEMS]), *more])}]"
        case float():
            text = f"{value:.10g}"
        case _:
            text = str(value)
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"


TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
TEMPLATES.tests["value"] = is_value
TEMPLATES.filters |= {
    "percent": percent,
    "brief": in_brief,
    "name": name_of,
    "labels": labels_of,
    "properties": properties_of,
    "number": "{:,.0f}".format,
}
