"""ULTRA and UltraQuery: pretrained weights that answer on any graph."""

from kgplugin.models.ultra.model import Ultra

__all__ = ["Ultra"]
