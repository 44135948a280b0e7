"""The layout that the loaders write."""

from kgplugin.store.database import Database


def qualifier_properties(database: Database) -> dict[str, bool]:
    return {}
