"""What the tests of property graphs share."""

from kgplugin.store.reserved import is_reserved
from tests.loaders.support import column


def spelt(value):
    """With its type, since 1 == 1.0 == True."""
    if isinstance(value, list):
        return list(map(spelt, value))
    zone = getattr(value, "tzinfo", None)
    return f"{type(value).__name__} {value!s} {getattr(zone, 'zone', '') or ''}"


def described(entity):
    properties = sorted((key, spelt(value)) for key, value in entity.items() if not is_reserved(key))
    return repr((sorted(entity.labels) if hasattr(entity, "labels") else entity.type, properties))


def graph(kg):
    """The user's nodes and relationships, whatever their internal ids."""
    nodes = column(kg, "MATCH (n:!_Kg) RETURN n")
    links = column(kg, "MATCH (a)-[r]->(b) RETURN [a, r, b]")
    return sorted(map(described, nodes)) + sorted(" ".join(map(described, link)) for link in links)


def write(folder, **texts):
    """Files named as the keywords are, with `_` for the dot. Returns their paths."""
    paths = [folder / ".".join(name.rsplit("_", 1)) for name in texts]
    for path, text in zip(paths, texts.values(), strict=True):
        path.write_text(text, encoding="utf-8", newline="")
    return list(map(str, paths))
