"""StarE: predictions that use qualifiers."""

from kgplugin.models.stare.model import StarE

__all__ = ["StarE"]
