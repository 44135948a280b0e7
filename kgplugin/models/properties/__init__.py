"""Links from what nodes say: how alike their properties are, and what alike nodes link to."""

from kgplugin.models.properties.model import PropertyModel

__all__ = ["PropertyModel"]
